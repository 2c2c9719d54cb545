/* SPDX-License-Identifier: BSD-2-Clause */
#include "bench/pairing.h"

#include <math.h>

#include "bench/stats.h"

/* Two threads of one core also count as near, with a far lower floor. */
static bool floors_differ(const struct reading readings[2])
{
	return readings[0].floor_ns > 2 * readings[1].floor_ns ||
	       readings[1].floor_ns > 2 * readings[0].floor_ns;
}

void pairing_add(struct pairing *pairing, int side, struct reading reading)
{
	size_t pair = pairing->count;

	if (isnan(reading.value) || pair == PLAN_MAX_PAIRS)
		return;
	pairing->waiting[side] = reading;
	pairing->waits[side] = true;
	if (pairing->sides == 2 &&
	    (!pairing->waits[!side] || floors_differ(pairing->waiting)))
		return;
	pairing->values[0][pair] = pairing->waiting[0].value;
	pairing->values[1][pair] =
		pairing->sides == 2 ? pairing->waiting[1].value : NAN;
	pairing->floors[pair] = pairing->waiting[0].floor_ns;
	pairing->waits[0] = pairing->waits[1] = false;
	pairing->count++;
}

struct summary pairing_summarize(const struct pairing *pairing)
{
	double ratios[PLAN_MAX_PAIRS], over_floor[PLAN_MAX_PAIRS];
	struct pairing sorted = *pairing;
	size_t count = pairing->count;

	for (size_t i = 0; i < count; i++) {
		ratios[i] = pairing->values[0][i] / pairing->values[1][i];
		over_floor[i] = pairing->values[0][i] - pairing->floors[i];
	}
	return (struct summary){
		.pairs = count,
		.floor_ns = stats_median(sorted.floors, count),
		.values = {stats_median(sorted.values[0], count),
			   stats_median(sorted.values[1], count)},
		.ratio = stats_median(ratios, count),
		.ratio_min = stats_quantile(ratios, count, 0),
		.ratio_max = stats_quantile(ratios, count, 1),
		.over_floor_ns = stats_median(over_floor, count),
	};
}

bool summary_meets_target(const struct summary *summary, const struct row *row)
{
	if (row->target_over_floor_ns &&
	    summary->over_floor_ns > row->target_over_floor_ns)
		return false;
	return spec_gives_rate(&row->spec) ? summary->ratio >= row->target :
					     summary->ratio <= row->target;
}
