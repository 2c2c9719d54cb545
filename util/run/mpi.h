/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef SMR_RUN_MPI_H
#define SMR_RUN_MPI_H

/* Recognises an installed MPI, quickly enough to do so before every job. */

#include <limits.h>
#include <stdbool.h>

enum mpi_family {
	MPI_FAMILY_NONE,
	MPI_FAMILY_OPEN_MPI,
	MPI_FAMILY_MPICH,
	MPI_FAMILY_INTEL,
};

struct mpi {
	enum mpi_family family;
	const char *name;
	int major; /* of Open MPI's version */
	char prefix[PATH_MAX];
	char library[PATH_MAX]; /* empty if it was not found */
	/* Why this MPI cannot use smr, with the remedy; else NULL. */
	const char *obstacle;
};

/* Whether a program's name is that of a launcher such as mpirun. */
bool mpi_is_launcher_name(const char *program);

/*
 * False unless the program, a path or a name on PATH, is a known launcher.
 * Runs it only if it is named like one.
 */
bool mpi_of_launcher(const char *program, struct mpi *mpi);

/* False unless the file is a program that is linked with a known MPI. */
bool mpi_of_program(const char *file, struct mpi *mpi);

/*
 * What Open MPI's parameter files give the first parameter with this text in
 * its name, until the next call; or NULL.
 */
const char *mpi_parameter(const struct mpi *mpi, const char *text);

#endif
