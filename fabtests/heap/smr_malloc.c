/* SPDX-License-Identifier: BSD-2-Clause */
/* Under the preloaded library, the malloc family keeps its meaning. */
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/syscall.h>

#include "preloaded.h"

#define SHORTEST (16 * KIB)
#define THREADS 4
#define SLOTS 64

/* Volatile, or the compiler would refuse the calls that it is passed to. */
static volatile size_t too_long = SIZE_MAX - 100;

static void threshold(void)
{
	for (size_t len = SHORTEST - 2;
	     len<40 * MIB; len += len> SHORTEST ? len : 1) {
		char *buf = malloc(len), *next = malloc(len);
		size_t usable = malloc_usable_size(buf);

		ft_note("%zu bytes", len);
		FT_EQ(is_served(buf), len >= SHORTEST);
		FT_CHECK(usable >= len && usable < len + PAGE);
		next[0] = next[len - 1] = 1;
		memset(buf, 2, usable);
		FT_CHECK(next[0] == 1 && next[len - 1] == 1);
		free(buf);
		free(next);
	}
	FT_EQ(malloc_usable_size(NULL), 0);
}

static void alignment(void)
{
	void *bufs[4];

	for (size_t align = sizeof(void *); align <= 128 * MIB; align *= 2) {
		ft_note("aligned to %zu", align);
		FT_EQ(posix_memalign(&bufs[0], align, 20000), 0);
		bufs[1] = aligned_alloc(align, 20000);
		bufs[2] = memalign(align, 20000);
		bufs[3] = valloc(20000);
		for (int i = 0; i < 4; i++) {
			FT_CHECK(is_served(bufs[i]));
			FT_EQ((uintptr_t) bufs[i] % (i < 3 ? align : PAGE), 0);
			ft_fill(bufs[i], 20000, i);
		}
		for (int i = 0; i < 4; i++) {
			ft_verify(bufs[i], 20000, i);
			free(bufs[i]);
		}
	}
	for (size_t align = 0; align < 24; align += align == 4 ? 8 : 4)
		FT_EQ(posix_memalign(bufs, align, MIB),
		      align == 16 ? 0 : EINVAL);
}

static void calloc_zeroes(void)
{
	for (size_t len = SHORTEST; len < 80 * MIB; len = 3 * len + 1) {
		char *buf;

		ft_note("%zu bytes", len);
		free(served_payload(len, 1));
		buf = calloc(len, 1);
		FT_CHECK(is_served(buf) && is_zero(buf, len));
		free(buf);
	}
}

static void untouched_is_free(void)
{
	char *buf = calloc(512, MIB);

	FT_CHECK(is_served(buf));
	FT_EQ(held_kib(), 0);
	free(buf);
}

static void realloc_keeps_contents(void)
{
	size_t len = 100, in_place = 0;
	char *buf = malloc(len), *obstacle = NULL;

	ft_fill(buf, len, len);
	for (int step = 0; step < 24; step++) {
		size_t next = step < 12 ? len * 5 / 2 : len * 2 / 5;
		uintptr_t before = (uintptr_t) buf;

		ft_note("from %zu to %zu bytes", len, next);
		if (step == 8)
			obstacle = served_payload(MIB, 1);
		buf = step % 2 ? realloc(buf, next) :
				 reallocarray(buf, next, 1);
		FT_EQ(is_served(buf), next >= SHORTEST);
		FT_CHECK(malloc_usable_size(buf) >= next);
		ft_verify(buf, len < next ? len : next, len);
		in_place += next > len && len >= SHORTEST &&
			    (uintptr_t) buf == before;
		len = next;
		ft_fill(buf, len, len);
	}
	FT_CHECK(in_place);
	ft_verify(obstacle, MIB, 1);
	/* NOLINTNEXTLINE(clang-analyzer-unix.*): glibc defines it as a free */
	FT_CHECK(!realloc(obstacle, 0));
	free(buf);
}

static void refusals(void)
{
	char *volatile buf = served_payload(MIB, 1);
	void *other = NULL;

	errno = 0;
	FT_CHECK(!malloc(too_long) && errno == ENOMEM);
	FT_CHECK(!calloc(too_long / 2 + SHORTEST, 2));
	FT_CHECK(!realloc(buf, too_long));
	FT_EQ(posix_memalign(&other, 64, too_long), ENOMEM);
	FT_EQ(posix_memalign(&other, too_long / 2 + 51, MIB), ENOMEM);
	ft_verify(buf, MIB, 1); /* NOLINT(clang-analyzer-unix.Malloc) */
	errno = EDOM;
	free(buf);
	free(malloc(200 * MIB));
	FT_EQ(errno, EDOM);
}

static void free_twice(long len)
{
	char *before = malloc(len), *volatile buf = malloc(len);

	ft_limit(RLIMIT_CORE, 0);
	signal(SIGABRT, SIG_DFL);
	close(STDERR_FILENO);
	free(before);
	free(buf);
	free(buf); /* NOLINT(clang-analyzer-unix.Malloc) */
}

static void double_free_aborts(void)
{
	ft_reap(ft_spawn(free_twice, SHORTEST), SIGABRT);
	ft_reap(ft_spawn(free_twice, MIB), SIGABRT);
}

/* Threads take buffers from these and leave others. Each knows its length. */
static size_t *_Atomic slots[SLOTS];

static size_t *stamp(size_t *buf, size_t len)
{
	FT_CHECK(buf);
	for (size_t i = 0; i < len / sizeof(*buf); i += 512)
		buf[i] = len + i;
	return buf;
}

static void check_stamp(const size_t *buf, size_t len)
{
	for (size_t i = 0; i < len / sizeof(*buf); i += 512)
		FT_EQ(buf[i], buf[0] + i);
}

static size_t *replace(size_t *buf, uint64_t choice)
{
	size_t len = 8 + (choice >> 16) % (choice % 64 ? 128 * KIB : 6 * MIB);

	if (buf && choice % 3 == 0) {
		size_t kept = buf[0] < len ? buf[0] : len;

		buf = realloc(buf, len);
		check_stamp(buf, kept);
		return stamp(buf, len);
	}
	free(buf);
	if (choice % 3 == 1)
		return stamp(memalign((size_t) 8 << choice % 16, len), len);
	buf = calloc(1, len);
	for (size_t i = 0; i < len / sizeof(*buf); i += 512)
		FT_EQ(buf[i], 0);
	return stamp(buf, len);
}

static void *churn(void *seed)
{
	uint64_t random = (uintptr_t) seed;

	for (int i = 0; i < 3000; i++) {
		size_t slot = ft_random(&random) % SLOTS;
		/* Both exchanges acquire and release the buffer's contents. */
		size_t *buf = atomic_exchange_explicit(&slots[slot], NULL,
						       memory_order_acq_rel);

		if (buf)
			check_stamp(buf, buf[0]);
		buf = replace(buf, ft_random(&random));
		free(atomic_exchange_explicit(&slots[slot], buf,
					      memory_order_acq_rel));
	}
	return NULL;
}

static void many_threads(void)
{
	pthread_t threads[THREADS];

	for (uintptr_t i = 0; i < THREADS; i++)
		FT_OK(pthread_create(&threads[i], NULL, churn,
				     (void *) (i + 1)));
	for (int i = 0; i < THREADS; i++)
		FT_OK(pthread_join(threads[i], NULL));
	FT_CHECK(held_kib());
	for (int i = 0; i < SLOTS; i++)
		free(slots[i]);
	malloc_trim(0);
	FT_EQ(held_kib(), 0);
}

static void memory_returns(void)
{
	char *bufs[200];

	for (size_t i = 0; i < FT_COUNT(bufs); i++)
		bufs[i] = memset(malloc(256 * KIB), 1, 256 * KIB);
	FT_CHECK(held_kib() >= 200 * 256L);
	for (size_t i = 0; i < FT_COUNT(bufs); i++)
		free(bufs[i * 7 % FT_COUNT(bufs)]);
	FT_CHECK(held_kib() <= 4096 + 256);
	FT_EQ(malloc_trim(0), 1);
	free(memset(malloc(80 * MIB), 1, 80 * MIB));
	FT_EQ(held_kib(), 0);
}

static long faults(void)
{
	struct rusage usage;

	getrusage(RUSAGE_SELF, &usage);
	return usage.ru_minflt;
}

static void loop_takes_no_faults(void)
{
	for (size_t len = SHORTEST; len <= 16 * MIB; len *= 32) {
		long before = 0;

		for (int round = 0; round < 8; round++) {
			if (round == 3)
				before = faults();
			free(memset(malloc(len), 1, len));
		}
		ft_note("%zu bytes", len);
		FT_CHECK(faults() - before < 20);
	}
}

static void few_descriptors(void)
{
	static char *bufs[4096];

	close(STDIN_FILENO);
	for (size_t i = 0; i < FT_COUNT(bufs); i++)
		bufs[i] = malloc(MIB);
	FT_CHECK(is_served(bufs[0]) && is_served(bufs[FT_COUNT(bufs) - 1]));
	FT_CHECK(open_files() <= 7);
	FT_EQ(fcntl(STDIN_FILENO, F_GETFD), -1);
}

enum obstacle {
	NO_DESCRIPTORS,
	SHORT_FILES,
	NO_MEMFD
};

static void usual_allocator_serves(void)
{
	int resource = ft_arg == SHORT_FILES ? RLIMIT_FSIZE : RLIMIT_NOFILE;
	rlim_t before = 0;
	char *buf;

	if (ft_arg == NO_MEMFD)
		ft_refuse_call(SYS_memfd_create, ENOSYS);
	else
		before = ft_limit(resource, 0);
	buf = calloc(1, MIB);
	if (ft_arg != NO_MEMFD)
		ft_limit(resource, before);
	FT_CHECK(buf && !is_served(buf) && is_zero(buf, MIB));
	ft_fill(buf, MIB, 1);
	buf = realloc(buf, 2 * MIB);
	FT_EQ(is_served(buf), ft_arg != NO_MEMFD);
	ft_verify(buf, MIB, 1);
	free(buf);
}

static void descriptors_replaced(void)
{
	char *kept = served_payload(MIB, 1),
	     *freed = served_payload(8 * MIB, 2);
	long before = ft_status_kib("RssShmem:");

	replace_descriptors();
	free(freed);
	FT_CHECK(ft_status_kib("RssShmem:") < before - 4096);
	freed = calloc(8, MIB);
	FT_CHECK(is_zero(freed, 8 * MIB));
	ft_verify(kept, MIB, 1);
	check_replacements();
	free(freed);
}

#define ALONE(function) FT_CASE(function), .ranks = 1
#define OBSTACLE(label, which) \
	.name = label, .run = usual_allocator_serves, .ranks = 1, .arg = which

static const struct ft_case cases[] = {
	{ALONE(threshold)},
	{ALONE(alignment)},
	{ALONE(calloc_zeroes)},
	{ALONE(untouched_is_free)},
	{ALONE(realloc_keeps_contents)},
	{ALONE(refusals)},
	{ALONE(double_free_aborts)},
	{ALONE(many_threads)},
	{ALONE(memory_returns)},
	{ALONE(loop_takes_no_faults)},
	{ALONE(few_descriptors)},
	{OBSTACLE("no_descriptors", NO_DESCRIPTORS)},
	{OBSTACLE("short_files", SHORT_FILES)},
	{OBSTACLE("no_memfd", NO_MEMFD)},
	{ALONE(descriptors_replaced)},
};

PRELOADED_MAIN(cases)
