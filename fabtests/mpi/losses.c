/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What some MPIs lose over libfabric, and smr run must then name at launch. The
 * argument chooses one: strided, ssend or shared.
 */
#include <string.h>

#include "job.h"

static void receive_matched(bool is_strided)
{
	int sent[] = {1, 2, 3, 4}, received[8] = {0};
	int stride = is_strided ? 2 : 1;
	MPI_Datatype type;
	MPI_Message message;
	MPI_Status status;

	MPI_Type_vector(4, 1, stride, MPI_INT, &type);
	MPI_Type_commit(&type);
	if (job_rank == 1)
		(is_strided ? MPI_Send : MPI_Ssend)(sent, 4, MPI_INT, 0, 0,
						    MPI_COMM_WORLD);
	if (job_rank == 0) {
		MPI_Mprobe(1, 0, MPI_COMM_WORLD, &message, &status);
		MPI_Mrecv(received, 1, type, &message, &status);
		for (size_t i = 0; i < 4; i++)
			require(received[i * stride] == sent[i]);
	}
	MPI_Type_free(&type);
}

static void split_by_node(void)
{
	MPI_Comm node;
	int size;

	MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0,
			    MPI_INFO_NULL, &node);
	MPI_Comm_size(node, &size);
	require(size == job_ranks);
	MPI_Comm_free(&node);
}

int main(int argc, char **argv)
{
	job_start(MPI_THREAD_SINGLE);
	require(argc == 2);
	if (!strcmp(argv[1], "shared"))
		split_by_node();
	else
		receive_matched(!strcmp(argv[1], "strided"));
	return job_finish();
}
