/* SPDX-License-Identifier: BSD-2-Clause */
/* Fault tolerance, for Open MPI 5: the others go on after a rank is killed. */
#include <signal.h>
#include <stdio.h>

#include "job.h"

#ifdef OPEN_MPI
#include <mpi-ext.h>
#endif

int main(void)
{
	job_start(MPI_THREAD_SINGLE);
#ifdef MPIX_ERR_PROC_FAILED
	MPI_Comm survivors;
	int one = 1, sum;

	MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
	MPI_Barrier(MPI_COMM_WORLD);
	if (job_rank == job_ranks - 1)
		raise(SIGKILL);
	while (MPI_Barrier(MPI_COMM_WORLD) == MPI_SUCCESS)
		;
	MPIX_Comm_revoke(MPI_COMM_WORLD);
	MPIX_Comm_shrink(MPI_COMM_WORLD, &survivors);
	MPI_Allreduce(&one, &sum, 1, MPI_INT, MPI_SUM, survivors);
	require(sum == job_ranks - 1);
	if (!job_rank)
		puts("survived");
#endif
	return MPI_Finalize();
}
