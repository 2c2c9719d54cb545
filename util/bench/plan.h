/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef SMR_BENCH_PLAN_H
#define SMR_BENCH_PLAN_H

#include "bench/duet.h"

#define PLAN_MAX_SIZES 64
#define PLAN_MAX_RANK_COUNTS 32
#define PLAN_MAX_PAIRS 100
#define PLAN_DEPTH 1000
#define PLAN_RANKS 64

/* The rival for which the project states its targets. */
#define PLAN_TARGET_RIVAL "shm"

/* What the command line asks for. */
struct plan {
	struct spec base;
	const char *providers[2]; /* the second is NULL without a rival */
	bool tests[TEST_COUNT];
	size_t sizes[PLAN_MAX_SIZES];
	size_t size_count;
	int ranks[PLAN_MAX_RANK_COUNTS]; /* ascending */
	size_t rank_count;
	bool spreads[SPREAD_COUNT]; /* none: all that differ on this machine */
	const char *svg;
	bool sweep;
	size_t sweep_from;
	size_t sweep_to;
	size_t pairs;
	bool awaited[PLACEMENT_COUNT]; /* none: whichever comes */
	bool no_cma;
	bool json;
};

struct row {
	struct spec spec;
	double target; /* for the ratio to the rival; 0 if there is none */
	double target_over_floor_ns; /* 0 if there is none */
};

struct rows {
	struct row *each;
	size_t count;
};

/* Exits with a usage error if the arguments are bad. */
void plan_parse(struct plan *plan, int argc, char **argv);

/* Says what this machine makes it leave out. The caller frees each. */
struct rows plan_rows(const struct plan *plan);

/* Whether it has a test of scaling, or with false, a test of another kind. */
bool plan_has_tests(const struct plan *plan, bool scaling);

extern const char plan_help[];

static inline bool plan_names_spreads(const struct plan *plan)
{
	for (int spread = 0; spread < SPREAD_COUNT; spread++) {
		if (plan->spreads[spread])
			return true;
	}
	return false;
}

static inline int plan_sides(const struct plan *plan)
{
	return plan->providers[1] ? 2 : 1;
}

#endif
