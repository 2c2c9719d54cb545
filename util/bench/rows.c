/* SPDX-License-Identifier: BSD-2-Clause */
#include <string.h>

#include "bench/plan.h"
#include "util/compiler.h"

#define KIB ((size_t) 1 << 10)
#define MIB ((size_t) 1 << 20)

/* The default table, with the ratios to libfabric 2.6's shm that smr aims at.
 */
static const struct table_row {
	enum test test;
	size_t size;
	double target;
	double over_floor_ns;
} table[] = {
	{TEST_LATENCY, 8, 0.6, 50},	    {TEST_LATENCY, 256, 0.65, 0},
	{TEST_LATENCY, 4 * KIB, 0.65, 0},   {TEST_RATE, 8, 4, 0},
	{TEST_BANDWIDTH, 64 * KIB, 1.5, 0}, {TEST_BANDWIDTH, MIB, 1.7, 0},
	{TEST_BANDWIDTH, 16 * MIB, 1.6, 0}, {TEST_FRESH, 16 * KIB, 0.45, 0},
	{TEST_FRESH, MIB, 0.6, 0},	    {TEST_DEPTH, 8, 0.07, 0},
	{TEST_UNEXPECTED, 8, 0.3, 0},	    {TEST_PUT, 8, 0.6, 0},
	{TEST_FETCH_ADD, 8, 0.6, 0},	    {TEST_FOOTPRINT, 8, 0.25, 0},
	{TEST_START_UP, 8, 1, 0},
};

static bool is_as_in_table(const struct plan *plan, const struct spec *spec)
{
	return !plan->sweep && !plan->no_cma && !spec->misaligned &&
	       !spec->both_ways && !spec->p99 && !spec->thread_safe &&
	       !spec->idle_peers && spec->depth == PLAN_DEPTH &&
	       spec->ranks == PLAN_RANKS;
}

static double heap_target(const struct spec *spec, double ordinary)
{
	if (spec_is_one_sided(spec))
		return 0.07;
	return spec->test == TEST_BANDWIDTH && spec->size == MIB ? 3 : ordinary;
}

/* Away from the table, the target is not to lose. */
static void row_set_target(const struct plan *plan, struct row *row)
{
	const char *rival = plan->providers[1];

	if (!rival || strcmp(rival, PLAN_TARGET_RIVAL))
		return;
	row->target = 1;
	if (!is_as_in_table(plan, &row->spec))
		return;
	for (size_t i = 0; i < ARRAY_SIZE(table); i++) {
		if (table[i].test != row->spec.test ||
		    table[i].size != row->spec.size)
			continue;
		row->target = row->spec.heap ?
				      heap_target(&row->spec, table[i].target) :
				      table[i].target;
		row->target_over_floor_ns = table[i].over_floor_ns;
	}
}

static struct row row_make(const struct plan *plan, enum test test, size_t size)
{
	struct row row = {.spec = plan->base};

	row.spec.test = test;
	row.spec.size = size;
	if (plan->sweep) {
		row.spec.misaligned |= (size & (size - 1)) != 0;
		spec_limit_window(&row.spec);
	}
	row_set_target(plan, &row);
	return row;
}

/*
 * Powers of two, and after each an odd size: by turns one byte more, which
 * falls just past a protocol's threshold, and half as much again.
 */
static size_t sweep_sizes(const struct plan *plan, size_t *sizes)
{
	size_t count = 0;

	for (size_t shift = 0; (size_t) 1 << shift <= plan->sweep_to; shift++) {
		size_t power = (size_t) 1 << shift;
		size_t odd = (shift % 2 ? power + power / 2 : power) | 1;

		if (power >= plan->sweep_from)
			sizes[count++] = power;
		if (odd > power && odd >= plan->sweep_from &&
		    odd <= plan->sweep_to)
			sizes[count++] = odd;
	}
	return count;
}

static size_t test_sizes(const struct plan *plan, enum test test, size_t *sizes)
{
	size_t count = 0;

	if (test_infos[test].sized && plan->sweep)
		return sweep_sizes(plan, sizes);
	if (test_infos[test].sized && plan->size_count) {
		memcpy(sizes, plan->sizes, sizeof(plan->sizes));
		return plan->size_count;
	}
	for (size_t i = 0; i < ARRAY_SIZE(table); i++) {
		if (table[i].test == test)
			sizes[count++] = table[i].size;
	}
	return count;
}

size_t plan_rows(const struct plan *plan, struct row rows[PLAN_MAX_ROWS])
{
	size_t count = 0;

	for (enum test test = 0; test < TEST_COUNT; test++) {
		size_t sizes[PLAN_MAX_SIZES];
		size_t size_count =
			plan->tests[test] ? test_sizes(plan, test, sizes) : 0;

		for (size_t i = 0; i < size_count; i++)
			rows[count++] = row_make(plan, test, sizes[i]);
	}
	return count;
}
