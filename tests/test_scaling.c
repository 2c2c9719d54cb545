/* SPDX-License-Identifier: BSD-2-Clause */
/* The parts of smr bench's tests of scaling, on machines that hwloc makes up.
 */
#include <criterion/criterion.h>
#include <stdlib.h>
#include <string.h>

#include "bench/plot.h"
#include "bench/spread.h"
#include "bench/traffic.h"

#define TWO_SOCKETS "pack:2 numa:1 l3:2 l2:2 core:1 pu:2"

static struct cores found[SPREAD_COUNT];

/* Bit n of the mask allows CPU n. */
static void find(const char *machine, unsigned long long mask)
{
	cpu_set_t allowed;

	CPU_ZERO(&allowed);
	for (int cpu = 0; cpu < 64; cpu++) {
		if (mask >> cpu & 1)
			CPU_SET(cpu, &allowed);
	}
	cr_assert_eq(setenv("HWLOC_SYNTHETIC", machine, 1), 0);
	cr_assert(spread_find_cores(&allowed, found));
}

static void expect_cpus(enum spread spread, const char *wanted)
{
	char text[256] = "";
	int at = 0;

	for (int i = 0; i < found[spread].count; i++)
		at += sprintf(text + at, i ? " %d" : "%d",
			      found[spread].cpus[i]);
	cr_expect_null(found[spread].lack);
	cr_expect_str_eq(text, wanted);
}

Test(scaling, neighbours_are_as_far_apart_as_the_spread_allows)
{
	find(TWO_SOCKETS, ~0ULL);
	expect_cpus(SPREAD_SAME_CACHE, "0 2");
	expect_cpus(SPREAD_SAME_SOCKET, "0 4 2 6");
	expect_cpus(SPREAD_CROSS_SOCKET, "0 8 4 12 2 10 6 14");
	cr_expect_not(found[SPREAD_SAME_SOCKET].repeats);
	cr_expect_eq(found[SPREAD_UNPINNED].count, 8);
}

Test(scaling, only_allowed_cpus_are_used_where_most_of_them_are)
{
	find(TWO_SOCKETS, 1 << 3 | 1 << 9 | 1 << 12 | 1 << 13 | 1 << 15);
	expect_cpus(SPREAD_SAME_CACHE, "12 15");
	expect_cpus(SPREAD_SAME_SOCKET, "9 12 15");
	expect_cpus(SPREAD_CROSS_SOCKET, "3 9");
}

Test(scaling, cpus_have_the_kernels_numbers)
{
	find("pack:2 l3:1 core:2 pu:2(indexes=0,4,2,6,1,5,3,7)", ~0ULL);
	expect_cpus(SPREAD_SAME_CACHE, "0 2");
	expect_cpus(SPREAD_CROSS_SOCKET, "0 1 2 3");
	cr_expect(found[SPREAD_SAME_SOCKET].repeats);
}

Test(scaling, a_spread_that_the_machine_lacks_has_a_reason)
{
	find("pack:1 core:3 pu:1", ~0ULL);
	cr_expect(strstr(found[SPREAD_SAME_CACHE].lack, "share a cache"));
	cr_expect(strstr(found[SPREAD_CROSS_SOCKET].lack, "one socket"));
	expect_cpus(SPREAD_SAME_SOCKET, "0 1 2");
	cr_expect_not(found[SPREAD_SAME_SOCKET].repeats);
	/* Two threads of one core, and then no CPU at all. */
	for (int mask = 3; mask >= 0; mask -= 3) {
		find(TWO_SOCKETS, (unsigned) mask);
		for (int spread = 0; spread < SPREAD_UNPINNED; spread++)
			cr_expect_not_null(found[spread].lack);
	}
}

Test(scaling, each_pattern_has_its_flows_and_fits_a_receive_queue)
{
	static const size_t flows[] = {3, 5, 6, 30};
	struct spec spec = {.ranks = 6, .size = 8, .window = SPEC_WINDOW};

	for (int i = 0; i < 4; i++) {
		spec.test = TEST_MULTI_PAIR + i;
		cr_expect_eq(traffic_flow_count(&spec), flows[i]);
		cr_expect_eq(traffic_window(&spec), SPEC_WINDOW);
	}
	spec.ranks = 129;
	cr_expect_eq(traffic_window(&spec), 4);
	spec.size = SPEC_MAX_SIZE;
	cr_expect_eq(traffic_window(&spec), 1);
	spec.test = TEST_RING;
	cr_expect(traffic_flows(&spec, 128, 0));
	cr_expect_not(traffic_flows(&spec, 0, 128));
}

Test(scaling, the_plot_joins_the_points_of_one_spread)
{
	static const char *const providers[] = {"smr", "<a&"};
	const struct spec specs[] = {
		{.test = TEST_RING, .size = 8, .ranks = 2},
		{.test = TEST_RING, .size = 8, .ranks = 4},
		{.test = TEST_RING, .size = 8, .ranks = 8, .spread = 2},
		{.test = TEST_RING, .size = 4096, .ranks = 2},
	};
	struct plot_point points[] = {{&specs[0], {10e6, 5e6}},
				      {&specs[1], {20e6, 5e6}},
				      {&specs[2], {35e6, 5e6}},
				      {&specs[3], {1e9, 2e9}}};
	static char text[16384];
	FILE *out = fmemopen(text, sizeof(text), "w");

	plot_write(&(struct plot){providers, points, 4}, out);
	fclose(out);
	/* The axes run from 2 to 8 ranks, and up to 40 million. */
	cr_expect(strstr(text, "M60.0 177.5L235.0 130.0"), "%s", text);
	cr_expect(strstr(text, "cx='410.0' cy='58.8'"));
	cr_expect_not(strstr(text, "L410.0"));
	cr_expect(strstr(text, "ring 4 KiB: GB/s"));
	cr_expect(strstr(text, ">&#60;a&#38;<"));
}
