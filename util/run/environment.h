/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef SMR_RUN_ENVIRONMENT_H
#define SMR_RUN_ENVIRONMENT_H

/*
 * Chooses the variables that take a job through smr. A program that is right
 * without them must be right with them. Where that cannot be, the user is told
 * in one line what is lost, or the job is left alone.
 */

#include "run/job.h"

struct run_options {
	bool rma;   /* one-sided calls use smr's RMA and atomics too */
	bool heap;  /* large allocations come from the shared heap */
	bool quiet; /* do not say what is lost */
};

/*
 * Changes this process's environment. Gives NULL, or else has changed nothing
 * and gives the reason, which it has also printed.
 */
const char *environment_prepare(const struct job *job,
				const struct run_options *options);

#endif
