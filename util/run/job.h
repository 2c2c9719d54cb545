/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef SMR_RUN_JOB_H
#define SMR_RUN_JOB_H

/* What a command line, and the scripts that it names, say about a job. */

#include <stddef.h>

#include "run/mpi.h"

enum job_evidence {
	JOB_GUESSED, /* from PATH; the command may not be an MPI job at all */
	JOB_LIKELY,  /* from a script, or beside an interpreter */
	JOB_CERTAIN, /* the command names the launcher or the program */
};

struct job {
	struct mpi mpi; /* of no family if none was found */
	enum job_evidence evidence;
	char **words;
	size_t word_count;
};

/* The command ends with NULL, and may be empty. */
void job_inspect(char *const *command, struct job *job);

/*
 * The value that the command gives an option or a variable, or NULL. It may say
 * "--option VALUE", "NAME=VALUE", "--mca NAME VALUE" or "-genv NAME VALUE".
 */
const char *job_value_of(const struct job *job, const char *name);

#endif
