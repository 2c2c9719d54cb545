/* SPDX-License-Identifier: BSD-2-Clause */
/* What goes wrong when an MPI matches MPI_ANY_SOURCE in two queues. */
#include <stdlib.h>

#include "job.h"

#define GRAPHS 1000
#define BACKLOG 20
#define BACKLOG_TAG 1000

/* Each rank names an edge to itself, and two to its neighbour. */
static void create_graph(void)
{
	int degree = 3, ends[] = {job_next, job_rank, job_next};
	int weights[] = {1, 2, 3}, in, out, is_weighted;
	MPI_Comm graph;

	MPI_Dist_graph_create(MPI_COMM_WORLD, 1, &job_rank, &degree, ends,
			      weights, MPI_INFO_NULL, 0, &graph);
	MPI_Dist_graph_neighbors_count(graph, &in, &out, &is_weighted);
	require(in == 3 && out == 3);
	MPI_Comm_free(&graph);
}

/* Other completions may stand before that of the receive, which has matched. */
static void cancel_after_match(int size, int tag, int backlog)
{
	void *buf = job_alloc(size);
	MPI_Request request, earlier[BACKLOG];
	struct message message;
	MPI_Status status;
	int cancelled;

	for (int i = 0; i < backlog; i++)
		MPI_Isend(NULL, 0, MPI_BYTE, job_next, BACKLOG_TAG,
			  MPI_COMM_WORLD, &earlier[i]);
	message_start(&message, size, job_next, tag);
	for (int i = 0; i < backlog; i++)
		MPI_Wait(&earlier[i], &status);
	MPI_Probe(job_previous, tag, MPI_COMM_WORLD, &status);
	for (int i = 0; i < backlog; i++)
		MPI_Irecv(NULL, 0, MPI_BYTE, job_previous, BACKLOG_TAG,
			  MPI_COMM_WORLD, &earlier[i]);
	MPI_Irecv(buf, size, MPI_BYTE, MPI_ANY_SOURCE, tag, MPI_COMM_WORLD,
		  &request);
	MPI_Cancel(&request);
	MPI_Wait(&request, &status);
	MPI_Test_cancelled(&status, &cancelled);
	require(!cancelled);
	payload_verify(buf, size, job_previous, tag);
	for (int i = 0; i < backlog; i++)
		MPI_Wait(&earlier[i], &status);
	message_finish(&message);
	free(buf);
}

int main(void)
{
	job_start(MPI_THREAD_SINGLE);
	for (int i = 0; i < JOB_SIZE_COUNT; i++) {
		cancel_after_match(job_sizes[i], i, 0);
		cancel_after_match(job_sizes[i], i, BACKLOG);
	}
	for (int i = 0; i < GRAPHS; i++)
		create_graph();
	return job_finish();
}
