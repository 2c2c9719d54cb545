/* SPDX-License-Identifier: BSD-2-Clause */
#include "bench/report.h"

#include <math.h>
#include <string.h>

#include <rdma/fabric.h>

#include "cli.h"
#include "escape.h"

#define CELL 32

static const char *const memory_names[MEMORY_KINDS] = {"shared", "private",
						       "page_tables"};

char *report_label(const struct spec *spec, char label[REPORT_LABEL_SIZE])
{
	char detail[CLI_SIZE_TEXT];

	if (spec_is_scaling(spec)) {
		snprintf(label, REPORT_LABEL_SIZE,
			 "%.11s %.12s, %d ranks, %.12s",
			 test_infos[spec->test].name,
			 cli_size_format(spec->size, detail), spec->ranks,
			 spread_names[spec->spread]);
		return label;
	}
	if (spec->test == TEST_DEPTH || spec->test == TEST_UNEXPECTED)
		snprintf(detail, sizeof(detail), "%zu", spec->depth);
	else if (test_infos[spec->test].crowd)
		snprintf(detail, sizeof(detail), "%d ranks", spec->ranks);
	else
		cli_size_format(spec->size, detail);
	snprintf(label, REPORT_LABEL_SIZE, "%s %s", test_infos[spec->test].name,
		 detail);
	return label;
}

static const char *placement_name(const struct spec *spec, int place)
{
	return test_infos[spec->test].crowd ? "any" : placement_names[place];
}

static char *cell_number(char cell[CELL], double value, const char *unit)
{
	int decimals = value < 10 ? 2 : value < 100 ? 1 : 0;

	snprintf(cell, CELL, "%.*f %s", decimals, value, unit);
	return cell;
}

static const char *cell_value(char cell[CELL], double value, enum unit unit)
{
	if (isnan(value))
		return "-";
	switch (unit) {
	case UNIT_MESSAGES:
		return cell_number(cell, value / 1e6, "M/s");
	case UNIT_BYTES_PER_S:
		return value < 1e9 ? cell_number(cell, value / 1e6, "MB/s") :
				     cell_number(cell, value / 1e9, "GB/s");
	case UNIT_BYTES:
		return cell_number(cell, value / 1024, "KiB");
	default:
		if (value < 1e4)
			return cell_number(cell, value, "ns");
		return value < 1e7 ? cell_number(cell, value / 1e3, "us") :
				     cell_number(cell, value / 1e6, "ms");
	}
}

static void table_heading(const struct plan *plan, bool scaling)
{
	const char *runs = plan->providers[1] ? "pairs" : "runs";
	char name[CELL];

	if (scaling)
		printf("%-20s %-12s %5s %5s", "test", "spread", "ranks", runs);
	else
		printf("%-20s %-5s %5s %8s", "test", "cores", runs, "floor");
	for (int side = 0; side < plan_sides(plan); side++)
		printf(" %10s", escape_text(name, CELL, plan->providers[side],
					    strlen(plan->providers[side])));
	puts(plan->providers[1] ? "  ratio  range        target" : "");
}

static void table_begin(const struct plan *plan)
{
	const struct spec *base = &plan->base;
	uint32_t version = fi_version();

	printf("libfabric %u.%u", FI_MAJOR(version), FI_MINOR(version));
	if (plan_has_tests(plan, false))
		printf(", CPUs %d and %d", base->cpus[0], base->cpus[1]);
	printf("%s%s%s%s%s%s%s", base->p99 ? ", 99th percentile" : "",
	       base->both_ways ? ", both ways" : "",
	       base->misaligned ? ", misaligned" : "",
	       base->thread_safe ? ", FI_THREAD_SAFE" : "",
	       base->heap ? ", heap" : "",
	       base->ignore_mask ? ", ignore mask" : "",
	       plan->no_cma ? ", no CMA" : "");
	if (base->idle_peers)
		printf(", %d idle peers", base->idle_peers);
	putchar('\n');
	if (plan_has_tests(plan, false))
		table_heading(plan, false);
}

static void table_target(const struct row *row, const struct summary *summary)
{
	printf(" %s %gx %s",
	       spec_gives_rate(&row->spec) ? ">=" : "<=", row->target,
	       summary_meets_target(summary, row) ? "ok" : "MISSED");
	if (row->target_over_floor_ns)
		printf(" (floor %+.0f ns, at most %+.0f)",
		       summary->over_floor_ns, row->target_over_floor_ns);
}

static void table_line_begin(const struct spec *spec,
			     const struct summary *summary, int place)
{
	char label[REPORT_LABEL_SIZE], cell[CELL];

	if (!spec_is_scaling(spec)) {
		printf("%-20s %-5s %5zu %8s", report_label(spec, label),
		       placement_name(spec, place), summary->pairs,
		       cell_value(cell, summary->floor_ns, UNIT_NS));
		return;
	}
	snprintf(label, sizeof(label), "%s %s", test_infos[spec->test].name,
		 cli_size_format(spec->size, cell));
	printf("%-20s %-12s %5d %5zu", label, spread_names[spec->spread],
	       spec->ranks, summary->pairs);
}

static void table_line(const struct plan *plan, const struct row *row,
		       const struct summary *summary, int place)
{
	char cell[CELL];

	table_line_begin(&row->spec, summary, place);
	for (int side = 0; side < plan_sides(plan); side++)
		printf(" %10s", cell_value(cell, summary->values[side],
					   spec_unit(&row->spec)));
	if (plan->providers[1] && !isnan(summary->ratio)) {
		snprintf(cell, CELL, "%.2f-%.2f", summary->ratio_min,
			 summary->ratio_max);
		printf(" %5.*fx  %-11s", summary->ratio < 0.1 ? 3 : 2,
		       summary->ratio, cell);
		if (row->target)
			table_target(row, summary);
	}
	putchar('\n');
}

static void table_result(const struct plan *plan, const struct result *result)
{
	char cell[CELL];

	if (*result->error)
		return;
	for (int place = 0; place < PLACEMENT_COUNT; place++) {
		if (result->summaries[place].pairs)
			table_line(plan, result->row, &result->summaries[place],
				   place);
	}
	if (result->row->spec.test != TEST_FOOTPRINT)
		return;
	for (int kind = 0; kind < MEMORY_KINDS; kind++) {
		printf("  %-39s", memory_names[kind]);
		for (int side = 0; side < plan_sides(plan); side++)
			printf(" %10s",
			       cell_value(cell, result->memory[side][kind],
					  UNIT_BYTES));
		putchar('\n');
	}
}

static void json_begin(struct json *json, const struct plan *plan)
{
	uint32_t version = fi_version();
	char text[CELL];

	snprintf(text, CELL, "%u.%u", FI_MAJOR(version), FI_MINOR(version));
	json_object_begin(json, NULL);
	json_string(json, "libfabric", text);
	json_string(json, "provider", plan->providers[0]);
	json_string(json, "rival", plan->providers[1]);
	json_bool(json, "p99", plan->base.p99);
	json_bool(json, "both_ways", plan->base.both_ways);
	json_bool(json, "thread_safe", plan->base.thread_safe);
	json_bool(json, "heap", plan->base.heap);
	json_bool(json, "ignore_mask", plan->base.ignore_mask);
	json_bool(json, "no_cma", plan->no_cma);
	json_int(json, "idle_peers", plan->base.idle_peers);
	json_array_begin(json, "rows");
}

static void json_summary(struct json *json, const struct row *row,
			 const struct summary *summary, int place)
{
	json_object_begin(json, placement_name(&row->spec, place));
	json_uint(json, "pairs", summary->pairs);
	json_number(json, "floor_ns", summary->floor_ns);
	json_number(json, "value", summary->values[0]);
	json_number(json, "rival_value", summary->values[1]);
	json_number(json, "ratio", summary->ratio);
	json_number(json, "ratio_min", summary->ratio_min);
	json_number(json, "ratio_max", summary->ratio_max);
	if (row->target)
		json_bool(json, "met", summary_meets_target(summary, row));
	json_object_end(json);
}

static void json_memory(struct json *json, const char *key, const double *bytes)
{
	json_object_begin(json, key);
	for (int kind = 0; kind < MEMORY_KINDS; kind++)
		json_number(json, memory_names[kind], bytes[kind]);
	json_object_end(json);
}

static void json_scaling(struct json *json, const struct spec *spec)
{
	json_int(json, "ranks", spec->ranks);
	json_string(json, "spread", spread_names[spec->spread]);
	json_array_begin(json, "cpus");
	for (int rank = 0; spec->rank_cpus && rank < spec->ranks; rank++)
		json_int(json, NULL, spec->rank_cpus[rank]);
	json_array_end(json);
}

static void json_result(struct json *json, const struct plan *plan,
			const struct result *result)
{
	static const char *const units[] = {[UNIT_NS] = "ns",
					    [UNIT_MESSAGES] = "messages/s",
					    [UNIT_BYTES_PER_S] = "B/s",
					    [UNIT_BYTES] = "B"};
	const struct row *row = result->row;
	const struct test_info *info = &test_infos[row->spec.test];
	char label[REPORT_LABEL_SIZE];

	json_object_begin(json, NULL);
	json_string(json, "label", report_label(&row->spec, label));
	json_string(json, "test", info->name);
	json_uint(json, "size", row->spec.size);
	json_bool(json, "misaligned", row->spec.misaligned);
	json_string(json, "unit", units[spec_unit(&row->spec)]);
	if (spec_is_scaling(&row->spec))
		json_scaling(json, &row->spec);
	json_number(json, "target", row->target ? row->target : NAN);
	if (row->target_over_floor_ns)
		json_number(json, "target_over_floor_ns",
			    row->target_over_floor_ns);
	json_string(json, "error", *result->error ? result->error : NULL);
	json_object_begin(json, "placements");
	for (int place = 0; place < PLACEMENT_COUNT; place++) {
		if (!*result->error && result->summaries[place].pairs)
			json_summary(json, row, &result->summaries[place],
				     place);
	}
	json_object_end(json);
	if (row->spec.test == TEST_FOOTPRINT && !*result->error) {
		json_memory(json, "memory", result->memory[0]);
		if (plan->providers[1])
			json_memory(json, "rival_memory", result->memory[1]);
	}
	json_object_end(json);
}

void report_begin(struct report *report, const struct plan *plan)
{
	*report = (struct report){.plan = plan, .json.out = stdout};
	if (plan->json)
		json_begin(&report->json, plan);
	else
		table_begin(plan);
}

void report_result(struct report *report, const struct result *result)
{
	if (!report->plan->json && !report->in_scaling &&
	    spec_is_scaling(&result->row->spec)) {
		report->in_scaling = true;
		table_heading(report->plan, true);
	}
	if (report->plan->json)
		json_result(&report->json, report->plan, result);
	else
		table_result(report->plan, result);
	fflush(stdout);
}

void report_end(struct report *report)
{
	if (!report->plan->json)
		return;
	json_array_end(&report->json);
	json_object_end(&report->json);
}
