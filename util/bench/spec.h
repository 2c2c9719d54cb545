/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef SMR_BENCH_SPEC_H
#define SMR_BENCH_SPEC_H

#include <stdbool.h>
#include <stddef.h>

#define SPEC_WINDOW 64
#define SPEC_FAR_NS 160
#define SPEC_MAX_RANKS 1024
#define SPEC_MAX_SIZE ((size_t) 1 << 30)

enum test {
	TEST_LATENCY,
	TEST_RATE,
	TEST_BANDWIDTH,
	TEST_FRESH,
	TEST_DEPTH,
	TEST_UNEXPECTED,
	TEST_PUT,
	TEST_FETCH_ADD,
	TEST_FOOTPRINT,
	TEST_START_UP,
	TEST_MULTI_PAIR,
	TEST_MANY_TO_ONE,
	TEST_RING,
	TEST_ALL_TO_ALL,
	TEST_COUNT,
};

/* Where the ranks of a test of scaling run. */
enum spread {
	SPREAD_SAME_CACHE,
	SPREAD_SAME_SOCKET,
	SPREAD_CROSS_SOCKET,
	SPREAD_UNPINNED,
	SPREAD_COUNT
};

extern const char *const spread_names[SPREAD_COUNT];

enum unit {
	UNIT_NS,
	UNIT_MESSAGES,
	UNIT_BYTES_PER_S,
	UNIT_BYTES
};

struct test_info {
	const char *name;
	enum unit unit;
	bool sized; /* takes a message size, and can run both ways */
	bool crowd; /* runs many ranks, where the others run two */
};

extern const struct test_info test_infos[TEST_COUNT];

/* What one row measures. */
struct spec {
	enum test test;
	size_t size;
	size_t window; /* messages in flight, for rate and bandwidth */
	size_t depth;
	int ranks;
	int idle_peers;
	bool misaligned;
	bool both_ways;
	bool p99;
	bool thread_safe;
	bool ignore_mask;
	bool heap;
	int cpus[2];
	enum spread spread;
	const int *rank_cpus; /* of a test of scaling; NULL if unpinned */
	long time_ms;
	long far_ns;
	long timeout_s;
};

/* TEST_COUNT if there is no such test. */
enum test test_find(const char *name);

/* A crowd whose ranks all send at once, for a time. */
static inline bool test_is_scaling(enum test test)
{
	return test >= TEST_MULTI_PAIR && test <= TEST_ALL_TO_ALL;
}

static inline bool spec_streams(const struct spec *spec)
{
	return spec->test == TEST_RATE || spec->test == TEST_BANDWIDTH;
}

static inline bool spec_is_one_sided(const struct spec *spec)
{
	return spec->test == TEST_PUT || spec->test == TEST_FETCH_ADD;
}

static inline bool spec_is_scaling(const struct spec *spec)
{
	return test_is_scaling(spec->test);
}

/* Whether more is better. */
static inline bool spec_gives_rate(const struct spec *spec)
{
	return spec_is_scaling(spec) || spec_streams(spec);
}

enum unit spec_unit(const struct spec *spec);

/* Turns the duration of one round into the test's unit. */
double spec_value(const struct spec *spec, double round_ns);

/* Shrinks the window of long messages, so that a sweep ends in a minute. */
void spec_limit_window(struct spec *spec);

#endif
