/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Workers mix all operations and floods while they are killed, stopped and
 * restarted. After each storm comes a calm, in which everything must be
 * accounted for. It lasts until both FT_SECONDS and FT_KILLS have been reached.
 * With -H, the workers are spread over that many hosts.
 */
#include "chaos/monkey.h"
#include "harness/child.h"
#include "harness/harness.h"

#define STRIKES_PER_STORM 100
#define LONGEST_LULL_MS 36

/* On busy cores the workers do less between kills, so the run takes longer. */
static bool has_seen_all(void)
{
	return LOAD(ledger->tallies[ACCESSES]) &&
	       LOAD(ledger->tallies[ERRORS]) && LOAD(ledger->tallies[FLOODS]) &&
	       LOAD(ledger->tallies[CONNECTIONS]);
}

static void chaos(void)
{
	double end = ft_now_ms() + 1e3 * ft_setting("FT_SECONDS", 0);
	long kills = ft_setting("FT_KILLS", 80);

	monkey_begin(true);
	while (ft_now_ms() < end || monkey_kills() < kills || !has_seen_all()) {
		for (int i = 0; i < STRIKES_PER_STORM; i++) {
			monkey_pause(monkey_pick(LONGEST_LULL_MS));
			monkey_strike();
		}
		monkey_calm();
	}
	monkey_end();
}

static const struct ft_case cases[] = {
	{FT_CASE(chaos), .ranks = 1, .timeout_s = 120},
};

FT_MAIN(cases)
