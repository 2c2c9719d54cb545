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

static void chaos(void)
{
	double end = ft_now_ms() + 1e3 * ft_setting("FT_SECONDS", 0);
	long kills = ft_setting("FT_KILLS", 80);

	monkey_begin(true);
	while (ft_now_ms() < end || monkey_kills() < kills) {
		for (int i = 0; i < STRIKES_PER_STORM; i++) {
			monkey_pause(monkey_pick(LONGEST_LULL_MS));
			monkey_strike();
		}
		monkey_calm();
	}
	monkey_end();
	FT_CHECK(LOAD(ledger->tallies[ACCESSES]));
	FT_CHECK(LOAD(ledger->tallies[ERRORS]));
	FT_CHECK(LOAD(ledger->tallies[FLOODS]));
	FT_CHECK(LOAD(ledger->tallies[CONNECTIONS]));
}

static const struct ft_case cases[] = {
	{FT_CASE(chaos), .ranks = 1, .timeout_s = 120},
};

FT_MAIN(cases)
