/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef SMR_LAUNCHER_H
#define SMR_LAUNCHER_H

#include <limits.h>
#include <stdbool.h>

enum launcher_mpi {
	LAUNCHER_OPEN_MPI,
	LAUNCHER_MPICH,
	LAUNCHER_INTEL_MPI
};

/* A program such as mpirun, and the MPI that it belongs to. */
struct launcher {
	enum launcher_mpi mpi;
	const char *mpi_name;
	char prefix[PATH_MAX];
	/* Why this MPI cannot use libfabric, with the remedy; else NULL. */
	const char *obstacle;
};

/*
 * False unless the program, a path or a name on PATH, is a known launcher.
 * Runs it, and its MPI's tools, only if it is named like one.
 */
bool launcher_inspect(const char *program, struct launcher *launcher);

#endif
