/* SPDX-License-Identifier: BSD-2-Clause */
/* Fits what the command line asks of the tests of scaling to the cores. */
#include "bench/seating.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "cli.h"
#include "util/compiler.h"

static void double_up_to(int cores, int *ranks)
{
	int most = MIN(MAX(cores, 2), SPEC_MAX_RANKS);

	for (int count = 2; count < most; count *= 2)
		*ranks++ = count;
	*ranks = most;
}

static void keep_what_fits(const struct plan *plan, enum spread spread,
			   int cores, int *ranks)
{
	for (size_t i = 0; i < plan->rank_count; i++) {
		if (plan->ranks[i] <= cores || spread == SPREAD_UNPINNED)
			*ranks++ = plan->ranks[i];
		else
			cli_warn("skipping %s with %d ranks: it has %d cores",
				 spread_names[spread], plan->ranks[i], cores);
	}
}

void seating_plan(struct seating *seating, const struct plan *plan)
{
	bool named = plan_names_spreads(plan);
	cpu_set_t allowed;

	memset(seating, 0, sizeof(*seating));
	if (sched_getaffinity(0, sizeof(allowed), &allowed) ||
	    !spread_find_cores(&allowed, seating->cores))
		exit(cli_error("cannot find this machine's cores: %s; lstopo "
			       "shows what hwloc sees",
			       strerror(errno)));
	for (enum spread spread = 0; spread < SPREAD_COUNT; spread++) {
		const struct cores *cores = &seating->cores[spread];
		const char *name = spread_names[spread];

		if (named ? !plan->spreads[spread] : spread == SPREAD_UNPINNED)
			continue;
		if (cores->lack)
			cli_warn("skipping %s: %s", name, cores->lack);
		else if (cores->repeats && !named)
			cli_warn("skipping %s: its cores all share a cache, so "
				 "it would repeat same-cache",
				 name);
		else if (plan->rank_count)
			keep_what_fits(plan, spread, cores->count,
				       seating->ranks[spread]);
		else
			double_up_to(cores->count, seating->ranks[spread]);
	}
}
