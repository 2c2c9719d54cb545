/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef SMR_BASE_LAUNCHER_H
#define SMR_BASE_LAUNCHER_H

/* What an MPI launcher or Slurm has put in the environment. */

#include <stdbool.h>

/* This process's rank, or -1 if unknown. */
int smr_launcher_rank(void);

/* The number of the job's ranks on this machine. */
int smr_launcher_local_size(void);

/* Whether some of the job's ranks run on other machines. */
bool smr_launcher_has_other_hosts(void);

#endif
