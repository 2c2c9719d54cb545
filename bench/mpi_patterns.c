/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What applications do. Before each step the sender writes every cache line,
 * and after it the receiver checks each.
 */
#include <stdlib.h>

#include "bench/pattern.h"
#include "mpi_bench.h"

#define DOUBLES_PER_LINE (CACHE_LINE / sizeof(double))

static void check_stamp(struct player *player, const char *buffer)
{
	if (!pattern_has_stamp(buffer, player->spec.size, player->stamp))
		fail(player->pattern->name, "wrong data arrived");
}

static void step_halo(struct player *player)
{
	int size = (int) player->spec.size, peer = !player->duet.rank;
	MPI_Request requests[2];
	MPI_Status statuses[2];

	pattern_stamp(player->out, player->spec.size, player->stamp);
	MPI_Irecv(player->in, size, MPI_BYTE, peer, TAG_DATA, WORLD,
		  &requests[0]);
	MPI_Isend(player->out, size, MPI_BYTE, peer, TAG_DATA, WORLD,
		  &requests[1]);
	MPI_Waitall(2, requests, statuses);
	check_stamp(player, player->in);
}

static void step_barrier(struct player *player)
{
	MPI_Barrier(WORLD);
}

static void step_allreduce(struct player *player)
{
	double *terms = (double *) player->out, *sums = (double *) player->in;
	size_t count = player->spec.size / sizeof(double);
	double term = (double) player->stamp;
	bool is_wrong = false;

	for (size_t i = 0; i < count; i += DOUBLES_PER_LINE)
		terms[i] = term;
	MPI_Allreduce(terms, sums, (int) count, MPI_DOUBLE, MPI_SUM, WORLD);
	for (size_t i = 0; i < count; i += DOUBLES_PER_LINE)
		is_wrong |= sums[i] != 2 * term;
	if (is_wrong)
		fail("allreduce", "a sum is wrong");
}

static void step_alltoall(struct player *player)
{
	size_t size = player->spec.size;

	pattern_stamp(player->out, size, player->stamp);
	pattern_stamp(player->out + size, size, player->stamp);
	MPI_Alltoall(player->out, (int) size, MPI_BYTE, player->in, (int) size,
		     MPI_BYTE, WORLD);
	check_stamp(player, player->in);
	check_stamp(player, player->in + size);
}

static void step_put(struct player *player)
{
	int size = (int) player->spec.size;

	pattern_stamp(player->out, player->spec.size, player->stamp);
	MPI_Put(player->out, size, MPI_BYTE, 1, 0, size, MPI_BYTE,
		player->window);
	MPI_Win_flush(1, player->window);
}

static void step_fetch_add(struct player *player)
{
	uint64_t one = 1, before;

	MPI_Fetch_and_op(&one, &before, MPI_UINT64_T, 1, 0, MPI_SUM,
			 player->window);
	MPI_Win_flush(1, player->window);
	if (before != player->stamp - 1)
		fail("fetch-add", "a sum is wrong");
}

static const struct pattern patterns[] = {
	{"halo", step_halo, .blocks = 1},
	{"barrier", step_barrier, .blocks = 1},
	{"allreduce", step_allreduce, .blocks = 1},
	{"alltoall", step_alltoall, .blocks = 2},
	{"put", step_put, .blocks = 1, .is_one_sided = true},
	{"fetch-add", step_fetch_add, .blocks = 1, .is_one_sided = true},
};

const struct pattern *pattern_find(const char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(patterns); i++)
		if (!strcmp(name, patterns[i].name))
			return &patterns[i];
	return NULL;
}

/* The target of one-sided steps waits inside MPI, where it makes progress. */
static void run_steps(void *context, uint64_t rounds)
{
	struct player *player = context;
	const struct pattern *pattern = player->pattern;
	bool is_target = pattern->is_one_sided && player->duet.rank;

	while (rounds--) {
		player->stamp++;
		if (!is_target)
			pattern->step(player);
	}
	if (!pattern->is_one_sided)
		return;
	MPI_Barrier(WORLD);
	MPI_Win_sync(player->window);
	if (is_target)
		check_stamp(player, player->in);
}

void pattern_measure(struct player *player, struct reading *readings)
{
	size_t bytes = MAX(player->spec.size, 1) * player->pattern->blocks;
	bool has_window = player->pattern->is_one_sided;

	player->out = calloc(bytes, 1);
	player->in = calloc(bytes, 1);
	if (!player->out || !player->in)
		fail("buffers", "out of memory");
	player->stamp = 0;
	player->duet.run = run_steps;
	if (has_window) {
		MPI_Win_create(player->in, (MPI_Aint) bytes, 1, MPI_INFO_NULL,
			       WORLD, &player->window);
		MPI_Win_lock_all(0, player->window);
	}
	run_steps(player, 1);
	duet_measure(&player->duet, readings);
	if (has_window) {
		MPI_Win_unlock_all(player->window);
		MPI_Win_free(&player->window);
	}
	free(player->in);
	free(player->out);
}
