/* SPDX-License-Identifier: BSD-2-Clause */
/* smr bench: runs each row until it has its pairs, and reports it. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "bench/cpus.h"
#include "bench/link.h"
#include "bench/plot.h"
#include "bench/report.h"
#include "cli.h"

/* How many times the pairs asked for are run, in wait for a placement. */
#define PATIENCE 4

#define REST_US 30000

/* A status line on a terminal; in a log, a line a row beside the JSON. */
static void progress_show(const struct plan *plan, const char *title,
			  size_t turn)
{
	if (isatty(STDERR_FILENO) && !(plan->json && isatty(STDOUT_FILENO)))
		fprintf(stderr, "\r%s, run %zu\033[K", title, turn + 1);
	else if (plan->json && !turn)
		fprintf(stderr, "%s\n", title);
	fflush(stderr);
}

static void progress_clear(void)
{
	if (isatty(STDERR_FILENO))
		fputs("\r\033[K", stderr);
	fflush(stderr);
}

static bool has_enough(const struct plan *plan, const struct row *row,
		       const struct pairing *pairings)
{
	bool near = pairings[PLACEMENT_NEAR].count >= plan->pairs;
	bool far = pairings[PLACEMENT_FAR].count >= plan->pairs;

	if (test_infos[row->spec.test].crowd)
		return near;
	return (near || far) && (near || !plan->awaited[PLACEMENT_NEAR]) &&
	       (far || !plan->awaited[PLACEMENT_FAR]);
}

/* One run of each side. They take turns at going first. */
static bool turn_run(const struct plan *plan, size_t turn,
		     struct pairing *pairings, struct result *result)
{
	int sides = plan_sides(plan);
	struct trial trial;

	for (int i = 0; i < sides; i++) {
		int side = (int) ((turn + (size_t) i) % (size_t) sides);

		if (!trial_run(&result->row->spec, plan->providers[side],
			       &trial)) {
			snprintf(result->error, sizeof(result->error),
				 "%.100s: %s", plan->providers[side],
				 trial.error);
			return false;
		}
		for (int place = 0; place < PLACEMENT_COUNT; place++)
			pairing_add(&pairings[place], side,
				    trial.readings[place]);
		memcpy(result->memory[side], trial.memory,
		       sizeof(trial.memory));
	}
	return true;
}

/* A host tends to place virtual cores anew after they have been idle. */
static void rest_for_placement(const struct plan *plan,
			       const struct pairing *pairings)
{
	if (pairings[PLACEMENT_NEAR].count >= plan->pairs ||
	    pairings[PLACEMENT_FAR].count >= plan->pairs)
		usleep(REST_US);
}

/*
 * Spares each rank a tenth of a second. The rows of scaling come last, so the
 * ranks of start-up and footprint still load the providers themselves.
 */
static void providers_load(const struct plan *plan)
{
	char *names;

	if (asprintf(&names, "%s,%s", plan->providers[0],
		     plan->providers[plan_sides(plan) - 1]) < 0)
		return;
	link_start_library(names);
	free(names);
}

static void row_run(const struct plan *plan, const char *title,
		    struct result *result)
{
	struct pairing pairings[PLACEMENT_COUNT] = {
		{.sides = plan_sides(plan)}, {.sides = plan_sides(plan)}};

	for (size_t turn = 0; turn < PATIENCE * plan->pairs &&
			      !has_enough(plan, result->row, pairings);
	     turn++) {
		progress_show(plan, title, turn);
		rest_for_placement(plan, pairings);
		if (!turn_run(plan, turn, pairings, result))
			return;
	}
	for (int place = 0; place < PLACEMENT_COUNT; place++)
		result->summaries[place] = pairing_summarize(&pairings[place]);
	if (!pairings[PLACEMENT_NEAR].count && !pairings[PLACEMENT_FAR].count)
		strcpy(result->error, "the floor never stayed on one side of "
				      "--far; move that limit");
}

/* After every row, so that a run which is cut short leaves a plot. */
static int plot_save(const struct plot *plot, const char *path)
{
	FILE *out = fopen(path, "we");

	if (out) {
		bool failed;

		plot_write(plot, out);
		failed = ferror(out);
		if (!fclose(out) && !failed)
			return EXIT_SUCCESS;
	}
	return cli_error("cannot write %s: %s; give --svg another file", path,
			 strerror(errno));
}

static int plot_add(struct plot *plot, const char *path,
		    const struct result *result)
{
	const double *values = result->summaries[0].values;

	if (!path || *result->error || !spec_is_scaling(&result->row->spec))
		return EXIT_SUCCESS;
	plot->points[plot->count++] =
		(struct plot_point){&result->row->spec, {values[0], values[1]}};
	return plot_save(plot, path);
}

static int rows_run(const struct plan *plan, const struct row *rows,
		    size_t count, struct plot *plot)
{
	int status = EXIT_SUCCESS;
	struct report report;

	report_begin(&report, plan);
	for (size_t i = 0; i < count; i++) {
		char label[REPORT_LABEL_SIZE], title[2 * REPORT_LABEL_SIZE];
		struct result result = {.row = &rows[i]};

		snprintf(title, sizeof(title), "[%zu/%zu] %s", i + 1, count,
			 report_label(&rows[i].spec, label));
		if (spec_is_scaling(&rows[i].spec))
			providers_load(plan);
		row_run(plan, title, &result);
		progress_clear();
		if (*result.error)
			status = cli_error("%s: %s", label, result.error);
		report_result(&report, &result);
		if (plot_add(plot, plan->svg, &result))
			status = EXIT_FAILURE;
	}
	report_end(&report);
	return status;
}

static int plan_run(const struct plan *plan, const struct rows *rows)
{
	struct plot plot = {.providers = plan->providers};
	struct trial trial;
	int status;

	if (!rows->count && plan->sweep)
		cli_usage_error("no size of the sweep lies between --from and "
				"--to");
	if (!rows->count)
		return cli_error("nothing is left to run; --spread unpinned "
				 "takes any number of ranks");
	if (plan->no_cma) {
		setenv("FI_SMR_DISABLE_CMA", "1", 1);
		setenv("FI_SHM_DISABLE_CMA", "1", 1);
	}
	for (int side = 0; side < plan_sides(plan); side++) {
		if (!trial_probe(&plan->base, plan->providers[side], &trial))
			return cli_error("%s", trial.error);
	}
	if (plan->svg && plot_save(&plot, plan->svg))
		return EXIT_FAILURE;
	plot.points = calloc(rows->count, sizeof(*plot.points));
	if (!plot.points)
		return cli_error("out of memory");
	status = rows_run(plan, rows->each, rows->count, &plot);
	free(plot.points);
	return status;
}

static int bench_main(int argc, char **argv)
{
	struct plan plan;
	struct rows rows;
	int status;

	plan_parse(&plan, argc, argv);
	if (plan_has_tests(&plan, false) && plan.base.cpus[0] < 0 &&
	    !cpus_choose(plan.base.cpus))
		return cli_error("needs two CPUs, and may run on only one");
	rows = plan_rows(&plan);
	status = plan_run(&plan, &rows);
	free(rows.each);
	return status;
}

const struct command bench_command = {
	.name = "bench",
	.summary = "measure a provider, alone or against a rival",
	.help = plan_help,
	.main = bench_main,
	.uses_provider = true,
};
