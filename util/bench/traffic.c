/* SPDX-License-Identifier: BSD-2-Clause */
/* The four patterns of the tests of scaling. */
#include "bench/traffic.h"

#include "util/compiler.h"

/* What one rank receives in a round: well within any provider's queue. */
#define ROUND_MESSAGES ((size_t) 512)
#define ROUND_BYTES ((size_t) 16 << 20)

bool traffic_flows(const struct spec *spec, int from, int to)
{
	switch (spec->test) {
	case TEST_MULTI_PAIR:
		return from % 2 == 0 && to == from + 1;
	case TEST_MANY_TO_ONE:
		return from && !to;
	case TEST_RING:
		return to == (from + 1) % spec->ranks;
	default:
		return from != to;
	}
}

size_t traffic_flow_count(const struct spec *spec)
{
	size_t count = 0;

	for (int from = 0; from < spec->ranks; from++) {
		for (int to = 0; to < spec->ranks; to++)
			count += traffic_flows(spec, from, to);
	}
	return count;
}

size_t traffic_window(const struct spec *spec)
{
	bool from_all =
		spec->test == TEST_MANY_TO_ONE || spec->test == TEST_ALL_TO_ALL;
	size_t sources = from_all ? (size_t) spec->ranks - 1 : 1;
	size_t messages = MIN(ROUND_MESSAGES, ROUND_BYTES / MAX(spec->size, 1));

	return MAX(MIN(messages / sources, spec->window), 1);
}
