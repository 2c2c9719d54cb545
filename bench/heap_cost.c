/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What malloc's memory costs a program that sends nothing. bench/heap-cost runs
 * each test with and without the preloaded library.
 *
 * Usage: heap_cost        lists the tests, by number
 *        heap_cost TEST   prints its figure
 */
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define KIB ((size_t) 1 << 10)
#define MIB ((size_t) 1 << 20)
#define PAIRS 500000

static volatile double sink;

static double now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (double) now.tv_sec * 1e9 + (double) now.tv_nsec;
}

static _Noreturn void fail(const char *what)
{
	perror(what);
	exit(EXIT_FAILURE);
}

static char *allocate(size_t len)
{
	char *buf = malloc(len);

	if (!buf)
		fail("malloc");
	return buf;
}

static char *touch(char *buf, size_t len)
{
	for (size_t at = 0; at < len; at += 4 * KIB)
		buf[at] = 1;
	return buf;
}

static void *make_pairs(void *len)
{
	for (int i = 0; i < PAIRS; i++)
		free(allocate((size_t) len));
	return NULL;
}

static double pair(size_t len)
{
	double start = now_ns();

	make_pairs((void *) len);
	return (now_ns() - start) / PAIRS;
}

static double pair_in_two_threads(size_t len)
{
	double start = now_ns();
	pthread_t other;

	if (pthread_create(&other, NULL, make_pairs, (void *) len))
		fail("pthread_create");
	make_pairs((void *) len);
	pthread_join(other, NULL);
	return (now_ns() - start) / PAIRS;
}

static double use_and_free(size_t len)
{
	size_t rounds = len > 32 * MIB ? 1 : 200;
	double start = 0;

	for (size_t i = 0; i < rounds + 2; i++) {
		if (i == 2)
			start = now_ns();
		free(touch(allocate(len), len));
	}
	return (now_ns() - start) / 1e3 / (double) rounds;
}

/* As all memory is on a machine that gives transparent huge pages always. */
static char *allocate_huge(size_t len)
{
	char *buf = aligned_alloc(2 * MIB, len);

	if (!buf)
		fail("aligned_alloc");
	madvise(buf, len, MADV_HUGEPAGE);
	return buf;
}

static double first_touch_of(char *buf, size_t len)
{
	double start = now_ns(), ns;

	touch(buf, len);
	ns = (now_ns() - start) / (double) len * (double) (4 * KIB);
	free(buf);
	return ns;
}

static double first_touch(size_t len)
{
	return first_touch_of(allocate(len), len);
}

static double first_touch_huge(size_t len)
{
	return first_touch_of(allocate_huge(len), len);
}

static double stencil_on(void *buf, size_t len)
{
	size_t count = len / sizeof(double) / 2;
	double *from = memset(buf, 0, len), *to = from + count;
	double start = now_ns(), ns;

	for (int round = 0; round < 4; round++)
		for (size_t i = 1; i < count - 1; i++)
			to[i] += from[i - 1] + from[i] + from[i + 1];
	sink = to[count / 2];
	ns = (now_ns() - start) / 4 / (double) count;
	free(buf);
	return ns;
}

static double stencil(size_t len)
{
	return stencil_on(allocate(len), len);
}

static double stencil_huge(size_t len)
{
	return stencil_on(allocate_huge(len), len);
}

static double updates_on(char *buf, size_t len)
{
	const int updates = 4000000;
	uint64_t random = 1;
	double start, ns;

	touch(buf, len);
	start = now_ns();
	for (int i = 0; i < updates; i++) {
		random = random * 6364136223846793005 + 1;
		buf[(random >> 24) & (len - 1)]++;
	}
	ns = (now_ns() - start) / updates;
	free(buf);
	return ns;
}

static double random_updates(size_t len)
{
	return updates_on(allocate(len), len);
}

static double random_updates_huge(size_t len)
{
	return updates_on(allocate_huge(len), len);
}

static double fork_and_exit(size_t len)
{
	char *buf = touch(allocate(len), len);
	double start = now_ns(), ms;
	pid_t child = fork();

	if (!child)
		_exit(0);
	if (child < 0 || waitpid(child, NULL, 0) != child)
		fail("fork");
	ms = (now_ns() - start) / 1e6;
	free(buf);
	return ms;
}

static double run_shell(size_t len)
{
	char *buf = touch(allocate(len), len);
	double start = now_ns(), ms;

	for (int i = 0; i < 10; i++)
		if (system(":"))
			fail("system");
	ms = (now_ns() - start) / 1e7;
	free(buf);
	return ms;
}

static const struct {
	const char *title;
	double (*run)(size_t len);
	size_t len;
} tests[] = {
	{"malloc and free, 64 B (ns)", pair, 64},
	{"malloc and free, 64 KiB (ns)", pair, 64 * KIB},
	{"the same in two threads at once (ns)", pair_in_two_threads, 64 * KIB},
	{"malloc, touch and free, 8 MiB (us)", use_and_free, 8 * MIB},
	{"malloc, touch and free, 128 MiB (us)", use_and_free, 128 * MIB},
	{"first touch of 4 KiB (ns)", first_touch, 128 * MIB},
	{"the same, asking for huge pages (ns)", first_touch_huge, 128 * MIB},
	{"stencil over 128 MiB (ns a point)", stencil, 128 * MIB},
	{"the same, asking for huge pages (ns)", stencil_huge, 128 * MIB},
	{"random update in 256 MiB (ns)", random_updates, 256 * MIB},
	{"the same, asking for huge pages (ns)", random_updates_huge,
	 256 * MIB},
	{"fork with 256 MiB in use (ms)", fork_and_exit, 256 * MIB},
	{"system with 256 MiB in use (ms)", run_shell, 256 * MIB},
};

int main(int argc, char **argv)
{
	size_t count = sizeof(tests) / sizeof(tests[0]), chosen;
	char *end;

	if (argc < 2) {
		for (size_t i = 0; i < count; i++)
			printf("%zu %s\n", i, tests[i].title);
		return 0;
	}
	chosen = strtoul(argv[1], &end, 10);
	if (*end || end == argv[1] || chosen >= count) {
		fputs("heap_cost: no such test; no argument lists them\n",
		      stderr);
		return EXIT_FAILURE;
	}
	printf("%.2f\n", tests[chosen].run(tests[chosen].len));
	return 0;
}
