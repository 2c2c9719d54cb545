/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef SMR_RUN_FORWARD_H
#define SMR_RUN_FORWARD_H

/*
 * Takes a job's variables to its other hosts. The launchers of MPICH, Intel MPI
 * and Slurm copy the whole environment; Open MPI's copies only its own part.
 */

#include "run/job.h"

/* The option of "smr run" by which Open MPI 4 starts a daemon elsewhere. */
#define FORWARD_AGENT_OPTION "as-launch-agent"

/* Whether the launcher's options would undo forward_variables(). */
bool forward_is_overridden(const struct job *job);

/*
 * Makes Open MPI forward the FI_ variables, and LD_PRELOAD if asked to. They
 * must have their final values.
 */
void forward_variables(const struct job *job, bool with_preload);

/* On another host: sets the variables from the value of that option. */
void forward_receive(char *encoded);

#endif
