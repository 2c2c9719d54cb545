/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef SMR_BASE_LAUNCHER_H
#define SMR_BASE_LAUNCHER_H

/* What an MPI launcher or Slurm has put in the environment. */

/* This process's rank, or -1 if unknown. */
int smr_launcher_rank(void);

/* The number of the job's ranks on this machine. */
int smr_launcher_local_size(void);

#endif
