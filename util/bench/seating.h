/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef SMR_BENCH_SEATING_H
#define SMR_BENCH_SEATING_H

/* Which spreads and numbers of ranks a plan can have on this machine. */
#include "bench/plan.h"
#include "bench/spread.h"

struct seating {
	struct cores cores[SPREAD_COUNT];
	/* Ascending, and ended by 0. Empty for a spread that is left out. */
	int ranks[SPREAD_COUNT][PLAN_MAX_RANK_COUNTS + 1];
};

/* Warns of each thing that it leaves out. Exits if hwloc fails. */
void seating_plan(struct seating *seating, const struct plan *plan);

#endif
