/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef SMR_BENCH_REPORT_H
#define SMR_BENCH_REPORT_H

#include "bench/pairing.h"
#include "bench/trial.h"
#include "json.h"

#define REPORT_LABEL_SIZE 64

struct result {
	const struct row *row;
	struct summary summaries[PLACEMENT_COUNT];
	double memory[2][MEMORY_KINDS];	   /* of each side's last run */
	char error[TEAM_ERROR_SIZE + 128]; /* empty if the row succeeded */
};

/* Prints each result as it comes: in a table, or as JSON. */
struct report {
	const struct plan *plan;
	struct json json;
	bool in_scaling; /* the table has come to those rows */
};

void report_begin(struct report *report, const struct plan *plan);
void report_result(struct report *report, const struct result *result);
void report_end(struct report *report);

/* Such as "latency 4 KiB" or "ring 8 B, 4 ranks, same-cache". Returns label. */
char *report_label(const struct spec *spec, char label[REPORT_LABEL_SIZE]);

#endif
