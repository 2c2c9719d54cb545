/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef SMR_BENCH_PAIRING_H
#define SMR_BENCH_PAIRING_H

/* Pairs the runs of a provider and its rival that saw the same placement. */
#include "bench/plan.h"

/* The pairs of one placement. Without a rival, a pair is one run. */
struct pairing {
	int sides;
	size_t count;
	double values[2][PLAN_MAX_PAIRS];
	double floors[PLAN_MAX_PAIRS];
	bool waits[2];
	struct reading waiting[2];
};

/* Medians over the pairs; NAN for what was not measured. */
struct summary {
	size_t pairs;
	double floor_ns;
	double values[2];
	double ratio;
	double ratio_min;
	double ratio_max;
	double over_floor_ns;
};

/* A reading waits for the other side's next one, unless a newer replaces it. */
void pairing_add(struct pairing *pairing, int side, struct reading reading);

struct summary pairing_summarize(const struct pairing *pairing);

bool summary_meets_target(const struct summary *summary, const struct row *row);

#endif
