/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef SMR_RUN_REPORT_H
#define SMR_RUN_REPORT_H

/* Sums up what a job's endpoints wrote to FI_SMR_REPORT_FILE. */

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>

#define REPORT_METHODS_MAX 12
#define REPORT_NOTES_MAX 8

struct report_method {
	char name[16];
	uint64_t messages;
	uint64_t bytes;
};

struct job_report {
	char file[PATH_MAX];
	bool is_common;	 /* it lies where other hosts are likely to reach it */
	uint64_t opened; /* endpoints */
	uint64_t closed;
	uint64_t with_carrier;
	char carrier[64];
	uint64_t remote_messages;
	uint64_t accesses;
	uint64_t fallbacks;
	struct report_method total;
	struct report_method methods[REPORT_METHODS_MAX];
	uint64_t note_count;
	char notes[REPORT_NOTES_MAX][800];
};

/* Makes the file, and names it in the environment. */
void job_report_begin(struct job_report *report, bool spans_hosts);

/* Reads the file, and removes it and its name. */
void job_report_end(struct job_report *report);

void job_report_print(const struct job_report *report);

#endif
