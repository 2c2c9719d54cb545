/* SPDX-License-Identifier: BSD-2-Clause */
/* Collectives, blocking and not, on the world and on a part of it. */
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "job.h"

static void broadcast(int size, int root)
{
	void *buf = payload_new(size, size);

	MPI_Bcast(buf, size, MPI_BYTE, root, MPI_COMM_WORLD);
	payload_verify(buf, size, root, size);
	free(buf);
}

/* Verifies and frees one block from each rank. */
static void blocks_consume(char *blocks, int size, int label)
{
	for (int rank = 0; rank < job_ranks; rank++)
		payload_verify(blocks + rank * size, size, rank, label);
	free(blocks);
}

/* The two run at once, so their messages must not be confused. */
static void allgather_and_alltoall(int size)
{
	char *gathered = job_alloc(job_ranks * size);
	char *exchanged = job_alloc(job_ranks * size);
	char *blocks = job_alloc(job_ranks * size);
	void *own = payload_new(size, job_ranks);
	MPI_Request request;

	for (int rank = 0; rank < job_ranks; rank++)
		payload_fill(blocks + rank * size, size, job_rank, rank);
	MPI_Iallgather(own, size, MPI_BYTE, gathered, size, MPI_BYTE,
		       MPI_COMM_WORLD, &request);
	MPI_Alltoall(blocks, size, MPI_BYTE, exchanged, size, MPI_BYTE,
		     MPI_COMM_WORLD);
	MPI_Wait(&request, MPI_STATUS_IGNORE);

	blocks_consume(gathered, size, job_ranks);
	blocks_consume(exchanged, size, job_rank);
	free(blocks);
	free(own);
}

static void allreduce(int count, MPI_Comm comm)
{
	int64_t *values = job_alloc(count * sizeof(*values));
	int rank, ranks;

	MPI_Comm_rank(comm, &rank);
	MPI_Comm_size(comm, &ranks);
	for (int64_t i = 0; i < count; i++)
		values[i] = (i + 1) * (rank + 1);
	MPI_Allreduce(MPI_IN_PLACE, values, count, MPI_INT64_T, MPI_SUM, comm);
	for (int64_t i = 0; i < count; i++)
		require(values[i] == (i + 1) * ranks * (ranks + 1) / 2);
	if (ranks > 1)
		job_count_verified(count * sizeof(*values));
	free(values);
}

static void keep_left(void *left, void *right, int *count, MPI_Datatype *type)
{
	(void) type;
	memcpy(right, left, *count);
}

/* Whichever algorithm smr run asks for must keep the order of the ranks. */
static void allreduce_in_order(int size)
{
	char *own = payload_new(size, 0), *result = job_alloc(size);
	MPI_Op op;

	MPI_Op_create(keep_left, false, &op);
	MPI_Allreduce(own, result, size, MPI_BYTE, op, MPI_COMM_WORLD);
	payload_verify(result, size, 0, 0);
	MPI_Op_free(&op);
	free(result);
	free(own);
}

int main(void)
{
	MPI_Comm half;

	job_start(MPI_THREAD_SINGLE);
	MPI_Comm_split(MPI_COMM_WORLD, job_rank % 2, -job_rank, &half);
	for (int i = 0; i < JOB_SIZE_COUNT; i++) {
		broadcast(job_sizes[i], i % job_ranks);
		allgather_and_alltoall(job_sizes[i]);
		allreduce(job_sizes[i] / 8, MPI_COMM_WORLD);
		allreduce(job_sizes[i] / 8, half);
		allreduce_in_order(job_sizes[i]);
	}
	MPI_Comm_free(&half);
	return job_finish();
}
