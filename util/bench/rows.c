/* SPDX-License-Identifier: BSD-2-Clause */
/* Turns a plan into the rows to measure, each with its target. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "bench/plan.h"
#include "bench/seating.h"
#include "bench/traffic.h"
#include "cli.h"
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
	row->target_over_floor_ns = 0;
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
	if ((test_infos[test].sized || test_is_scaling(test)) &&
	    plan->size_count) {
		memcpy(sizes, plan->sizes, sizeof(plan->sizes));
		return plan->size_count;
	}
	if (test_is_scaling(test)) {
		sizes[count++] = 8;
		sizes[count++] = 64 * KIB;
	}
	for (size_t i = 0; i < ARRAY_SIZE(table); i++) {
		if (table[i].test == test)
			sizes[count++] = table[i].size;
	}
	return count;
}

static void rows_add(struct rows *rows, struct row row)
{
	rows->each = reallocarray(rows->each, rows->count + 1, sizeof(row));
	if (!rows->each)
		exit(cli_error("out of memory"));
	rows->each[rows->count++] = row;
}

static void add_plain_rows(const struct plan *plan, struct row row,
			   struct rows *rows)
{
	if (!test_infos[row.spec.test].crowd || !plan->rank_count) {
		rows_add(rows, row);
		return;
	}
	for (size_t i = 0; i < plan->rank_count; i++) {
		row.spec.ranks = plan->ranks[i];
		row_set_target(plan, &row);
		rows_add(rows, row);
	}
}

/* Each flow has a buffer, and so has each rank. */
static bool fits_memory(const struct spec *spec)
{
	size_t buffers = traffic_flow_count(spec) + (size_t) spec->ranks;
	size_t memory =
		(size_t) sysconf(_SC_PHYS_PAGES) * (size_t) getpagesize();
	char size[CLI_SIZE_TEXT];

	if (buffers * spec->size <= memory / 4)
		return true;
	cli_warn("skipping %s %s with %d ranks: its buffers would take over a "
		 "quarter of the memory",
		 test_infos[spec->test].name, cli_size_format(spec->size, size),
		 spec->ranks);
	return false;
}

static void add_scaling_rows(const struct seating *seating, struct row row,
			     struct rows *rows)
{
	for (enum spread spread = 0; spread < SPREAD_COUNT; spread++) {
		int last = 0;

		row.spec.spread = spread;
		row.spec.rank_cpus = spread == SPREAD_UNPINNED ?
					     NULL :
					     seating->cores[spread].cpus;
		for (const int *ranks = seating->ranks[spread]; *ranks;
		     ranks++) {
			row.spec.ranks = *ranks;
			if (row.spec.test == TEST_MULTI_PAIR)
				row.spec.ranks -= *ranks % 2;
			if (row.spec.ranks != last && fits_memory(&row.spec))
				rows_add(rows, row);
			last = row.spec.ranks;
		}
	}
}

struct rows plan_rows(const struct plan *plan)
{
	/* Static, since the rows point into it. */
	static struct seating seating;
	struct rows rows = {0};

	if (plan_has_tests(plan, true))
		seating_plan(&seating, plan);
	for (enum test test = 0; test < TEST_COUNT; test++) {
		size_t sizes[PLAN_MAX_SIZES];
		size_t size_count =
			plan->tests[test] ? test_sizes(plan, test, sizes) : 0;

		for (size_t i = 0; i < size_count; i++) {
			struct row row = row_make(plan, test, sizes[i]);

			if (test_is_scaling(test))
				add_scaling_rows(&seating, row, &rows);
			else
				add_plain_rows(plan, row, &rows);
		}
	}
	return rows;
}
