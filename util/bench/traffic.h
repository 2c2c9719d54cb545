/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef SMR_BENCH_TRAFFIC_H
#define SMR_BENCH_TRAFFIC_H

/* Who sends how much to whom, in one round of a test of scaling. */
#include "bench/spec.h"

bool traffic_flows(const struct spec *spec, int from, int to);

/* The pairs of ranks for which that is true. */
size_t traffic_flow_count(const struct spec *spec);

/* Messages in each flow. */
size_t traffic_window(const struct spec *spec);

/* Whether senders wait for a reply, since they receive nothing else. */
static inline bool traffic_has_replies(const struct spec *spec)
{
	return spec->test == TEST_MULTI_PAIR || spec->test == TEST_MANY_TO_ONE;
}

#endif
