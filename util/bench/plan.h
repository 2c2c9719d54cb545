/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef SMR_BENCH_PLAN_H
#define SMR_BENCH_PLAN_H

#include "bench/duet.h"

#define PLAN_MAX_SIZES 64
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

/* No plan has more rows. */
#define PLAN_MAX_ROWS (TEST_COUNT * PLAN_MAX_SIZES)

/* Exits with a usage error if the arguments are bad. */
void plan_parse(struct plan *plan, int argc, char **argv);

size_t plan_rows(const struct plan *plan, struct row rows[PLAN_MAX_ROWS]);

extern const char plan_help[];

static inline int plan_sides(const struct plan *plan)
{
	return plan->providers[1] ? 2 : 1;
}

#endif
