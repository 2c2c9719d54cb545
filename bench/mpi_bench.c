/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The latency, rate, bandwidth and fresh tests of smr bench, and the patterns
 * of mpi_patterns.c, through MPI. Prints a line of JSON for each row.
 *
 * With no argument it is an empty job.
 *
 * Usage: mpirun -n 2 mpi_bench [TEST:BYTES | sweep | round-trips]...
 */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "bench/cpus.h"
#include "bench/pattern.h"
#include "json.h"
#include "mpi_bench.h"

#define ROW_TIME_MS 40
#define PATTERN_TIME_MS 80
#define ROUND_TRIPS_TIME_S 2
#define SWEEP_TIME_MS 10
#define SWEEP_LARGEST ((size_t) 16 << 20)

_Noreturn void fail(const char *what, const char *why)
{
	fprintf(stderr, "mpi_bench: %s: %s\n", what, why);
	MPI_Abort(WORLD, EXIT_FAILURE);
	exit(EXIT_FAILURE);
}

static void progress(void *player)
{
	int found;

	MPI_Iprobe(MPI_ANY_SOURCE, TAG_UNUSED, WORLD, &found,
		   MPI_STATUS_IGNORE);
}

static void ping_send(struct player *player, bool fresh)
{
	if (fresh)
		pattern_stamp(player->out, player->spec.size, player->stamp);
	MPI_Send(player->out, (int) player->spec.size, MPI_BYTE,
		 !player->duet.rank, TAG_DATA, WORLD);
}

static void run_ping_pong(void *context, uint64_t rounds)
{
	struct player *player = context;
	bool fresh = player->spec.test == TEST_FRESH;
	int rank = player->duet.rank;
	size_t size = player->spec.size;

	while (rounds--) {
		player->stamp++;
		if (!rank)
			ping_send(player, fresh);
		MPI_Recv(player->in, (int) size, MPI_BYTE, !rank, TAG_DATA,
			 WORLD, MPI_STATUS_IGNORE);
		if (fresh &&
		    !pattern_has_stamp(player->in, size, player->stamp))
			fail("fresh", "a message arrived with wrong data");
		if (rank)
			ping_send(player, fresh);
	}
}

static void run_stream(void *context, uint64_t rounds)
{
	struct player *player = context;
	int size = (int) player->spec.size, window = (int) player->spec.window;
	/* A literal MPI_STATUSES_IGNORE trips gcc's bounds check with MPICH. */
	MPI_Status *volatile ignored = MPI_STATUSES_IGNORE;
	MPI_Request requests[SPEC_WINDOW];
	int rank = player->duet.rank;

	while (rounds--) {
		for (int i = 0; rank && i < window; i++)
			MPI_Irecv(player->in, size, MPI_BYTE, 0, TAG_DATA,
				  WORLD, &requests[i]);
		for (int i = 0; !rank && i < window; i++)
			MPI_Isend(player->out, size, MPI_BYTE, 1, TAG_DATA,
				  WORLD, &requests[i]);
		MPI_Waitall(window, requests, ignored);
		if (rank)
			MPI_Send(NULL, 0, MPI_BYTE, 0, TAG_REPLY, WORLD);
		else
			MPI_Recv(NULL, 0, MPI_BYTE, 1, TAG_REPLY, WORLD,
				 MPI_STATUS_IGNORE);
	}
}

static void row_print(const char *name, size_t size,
		      const struct reading *readings, bool sweep)
{
	struct json json = {.out = stdout};

	json_object_begin(&json, NULL);
	json_string(&json, "test", name);
	json_uint(&json, "size", size);
	json_bool(&json, "sweep", sweep);
	for (int place = 0; place < PLACEMENT_COUNT; place++)
		json_number(&json, placement_names[place],
			    readings[place].value);
	json_object_end(&json);
}

static void row_run(struct player *player, enum test test, size_t size,
		    bool sweep)
{
	struct reading readings[PLACEMENT_COUNT];
	struct spec *spec = &player->spec;
	size_t page = (size_t) sysconf(_SC_PAGESIZE);
	int rank = player->duet.rank;

	*spec = (struct spec){.test = test,
			      .size = size,
			      .window = 2,
			      .time_ms = sweep ? SWEEP_TIME_MS : ROW_TIME_MS,
			      .far_ns = SPEC_FAR_NS};
	player->out = aligned_alloc(page, align_up(size + 1, page));
	player->in = aligned_alloc(page, align_up(size + 1, page));
	if (!player->out || !player->in)
		fail("buffers", "out of memory");
	pattern_fill(player->out, size, (uint64_t) rank);
	memset(player->in, 0, size);
	player->duet.run = spec_streams(spec) ? run_stream : run_ping_pong;
	player->duet.run(player, 1);

	spec->window = SPEC_WINDOW;
	if (sweep)
		spec_limit_window(spec);
	duet_measure(&player->duet, readings);
	if (test != TEST_FRESH && (rank || !spec_streams(spec)) &&
	    !pattern_check(player->in, size, !rank))
		fail(test_infos[test].name,
		     "a message arrived with wrong data");
	if (!rank)
		row_print(test_infos[test].name, size, readings, sweep);
	free(player->in);
	free(player->out);
}

static void pattern_row_run(struct player *player, size_t size)
{
	struct reading readings[PLACEMENT_COUNT];

	/* Like a put's, the figure is the time of a whole round. */
	player->spec = (struct spec){.test = TEST_PUT,
				     .size = size,
				     .time_ms = PATTERN_TIME_MS,
				     .far_ns = SPEC_FAR_NS};
	pattern_measure(player, readings);
	if (!player->duet.rank)
		row_print(player->pattern->name, size, readings, false);
}

/* Unlike the other rows, this counts the time in which a rank is not running.
 */
static void round_trips_run(int rank)
{
	double end = MPI_Wtime() + ROUND_TRIPS_TIME_S;
	long count = 0;

	for (int goes_on = 1; goes_on; count++) {
		if (!rank) {
			goes_on = MPI_Wtime() < end;
			MPI_Send(&goes_on, 1, MPI_INT, 1, TAG_DATA, WORLD);
		}
		MPI_Recv(&goes_on, 1, MPI_INT, !rank, TAG_DATA, WORLD,
			 MPI_STATUS_IGNORE);
		if (rank)
			MPI_Send(&goes_on, 1, MPI_INT, 0, TAG_DATA, WORLD);
	}
	if (!rank)
		printf("{\"round_trips_per_s\": %ld}\n",
		       count / ROUND_TRIPS_TIME_S);
}

static void argument_run(struct player *player, const char *argument)
{
	enum test test;
	char name[16], extra;
	size_t size;

	if (!strcmp(argument, "round-trips")) {
		round_trips_run(player->duet.rank);
		return;
	}
	if (!strcmp(argument, "sweep")) {
		for (size = 1; size <= SWEEP_LARGEST; size *= 4) {
			row_run(player, TEST_LATENCY, size, true);
			row_run(player, TEST_BANDWIDTH, size, true);
		}
		return;
	}
	if (sscanf(argument, "%15[a-z-]:%10zu%c", name, &size, &extra) != 2 ||
	    size > SPEC_MAX_SIZE)
		fail("bad argument", "give sweep, or a row such as latency:8");
	test = test_find(name);
	player->pattern = pattern_find(name);
	if (player->pattern)
		pattern_row_run(player, size);
	else if (test != TEST_COUNT && test_infos[test].sized)
		row_run(player, test, size, false);
	else
		fail(name, "no test has this name");
}

/* Not an MPI window, which some of the configurations compared do not have. */
static struct duet_shared *shared_map(int rank)
{
	struct duet_shared *shared;
	int owner = getpid(), fd = -1;
	char name[64];

	MPI_Bcast(&owner, 1, MPI_INT, 0, WORLD);
	snprintf(name, sizeof(name), "/smr-mpi-bench-%d", owner);
	if (!rank) {
		fd = shm_open(name, O_RDWR | O_CREAT | O_EXCL, 0600);
		if (fd < 0 || ftruncate(fd, sizeof(*shared)))
			fail(name, strerror(errno));
	}
	MPI_Barrier(WORLD);
	if (rank) {
		fd = shm_open(name, O_RDWR, 0);
		if (fd < 0 || shm_unlink(name))
			fail(name, strerror(errno));
	}
	shared = mmap(NULL, sizeof(*shared), PROT_READ | PROT_WRITE, MAP_SHARED,
		      fd, 0);
	if (shared == MAP_FAILED)
		fail(name, strerror(errno));
	close(fd);
	return shared;
}

int main(int argc, char **argv)
{
	static struct player player;
	int ranks, rank, cpus[2];

	MPI_Init(&argc, &argv);
	if (argc == 1)
		return MPI_Finalize();
	MPI_Comm_size(WORLD, &ranks);
	MPI_Comm_rank(WORLD, &rank);
	if (ranks != 2)
		fail("wrong number of ranks", "start it with -n 2");
	/* With one CPU allowed, the launcher has pinned this rank already. */
	if (cpus_choose(cpus) && !cpus_pin(cpus[rank]))
		fail("cannot pin a rank", strerror(errno));
	player.duet = (struct duet){.spec = &player.spec,
				    .shared = shared_map(rank),
				    .rank = rank,
				    .context = &player,
				    .progress = progress};
	for (int i = 1; i < argc; i++)
		argument_run(&player, argv[i]);
	MPI_Finalize();
	return EXIT_SUCCESS;
}
