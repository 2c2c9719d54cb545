/* SPDX-License-Identifier: BSD-2-Clause */
/* Point-to-point messages: every protocol, order, wildcards and truncation. */
#include <stdlib.h>

#include "job.h"

#define FLOOD_COUNT 3000

static void receive_posted_first(int size, int tag)
{
	void *buf = job_alloc(size);
	struct message message;
	MPI_Request request;
	MPI_Status status;

	MPI_Irecv(buf, size, MPI_BYTE, job_previous, tag, MPI_COMM_WORLD,
		  &request);
	MPI_Barrier(MPI_COMM_WORLD);
	message_start(&message, size, job_next, tag);
	MPI_Wait(&request, &status);
	status_verify(&status, size, job_previous, tag);
	payload_verify(buf, size, job_previous, tag);
	message_finish(&message);
	free(buf);
}

static void receive_unexpected_in_reverse(int dest, int source)
{
	struct message messages[JOB_SIZE_COUNT];

	for (int i = 0; i < JOB_SIZE_COUNT; i++)
		message_start(&messages[i], job_sizes[i], dest, i);
	MPI_Barrier(MPI_COMM_WORLD);
	for (int i = JOB_SIZE_COUNT - 1; i >= 0; i--)
		message_expect(job_sizes[i], source, i);
	for (int i = 0; i < JOB_SIZE_COUNT; i++)
		message_finish(&messages[i]);
}

/* Mostly short, with a longer message for short ones to overtake. */
static int flood_size(int index)
{
	return job_sizes[index % 100 ? index % 9 : 11];
}

/* More messages than any queue holds; wildcards must see them in order. */
static void flood_one_rank(void)
{
	int expected[JOB_MAX_RANKS] = {0};
	int capacity = flood_size(0);
	void *buf = job_alloc(capacity);
	MPI_Status status;

	for (int i = 0; i < FLOOD_COUNT * (job_ranks - 1); i++) {
		MPI_Recv(buf, capacity, MPI_BYTE, MPI_ANY_SOURCE, MPI_ANY_TAG,
			 MPI_COMM_WORLD, &status);
		int source = status.MPI_SOURCE;

		require(source > 0 && source < job_ranks);
		int index = expected[source]++;

		status_verify(&status, flood_size(index), source, index);
		payload_verify(buf, flood_size(index), source, index);
	}
	free(buf);
}

static void flood_send(void)
{
	static struct message messages[FLOOD_COUNT];

	for (int i = 0; i < FLOOD_COUNT; i++)
		message_start(&messages[i], flood_size(i), 0, i);
	for (int i = 0; i < FLOOD_COUNT; i++)
		message_finish(&messages[i]);
}

static void receive_strided(int blocks)
{
	enum {
		BLOCK = 24,
		STRIDE = 64
	};
	char *buf = job_alloc(blocks * STRIDE);
	char *packed = job_alloc(blocks * BLOCK);
	struct message message;
	MPI_Datatype strided;

	MPI_Type_vector(blocks, BLOCK, STRIDE, MPI_BYTE, &strided);
	MPI_Type_commit(&strided);
	message_start(&message, blocks * BLOCK, job_next, blocks);
	MPI_Recv(buf, 1, strided, job_previous, blocks, MPI_COMM_WORLD,
		 MPI_STATUS_IGNORE);
	message_finish(&message);

	for (int i = 0; i < blocks * STRIDE; i++) {
		if (i % STRIDE < BLOCK)
			packed[i / STRIDE * BLOCK + i % STRIDE] = buf[i];
		else
			require(buf[i] == 0);
	}
	payload_verify(packed, blocks * BLOCK, job_previous, blocks);
	MPI_Type_free(&strided);
	free(packed);
	free(buf);
}

static void receive_truncated(int size)
{
	char *buf = job_alloc(size);
	struct message message;
	int error, class;

	message_start(&message, size, job_next, 0);
	MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
	error = MPI_Recv(buf, size / 2, MPI_BYTE, job_previous, 0,
			 MPI_COMM_WORLD, MPI_STATUS_IGNORE);
	MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_ARE_FATAL);
	MPI_Error_class(error, &class);
	require(class == MPI_ERR_TRUNCATE);
	for (int i = size / 2; i < size; i++)
		require(buf[i] == 0);
	message_finish(&message);
	free(buf);
}

int main(void)
{
	job_start(MPI_THREAD_SINGLE);
	for (int i = 0; i < JOB_SIZE_COUNT; i++)
		receive_posted_first(job_sizes[i], i);
	receive_unexpected_in_reverse(job_next, job_previous);
	receive_unexpected_in_reverse(job_rank, job_rank);

	MPI_Barrier(MPI_COMM_WORLD);
	if (job_rank == 0)
		flood_one_rank();
	else
		flood_send();
	MPI_Barrier(MPI_COMM_WORLD);

	for (int blocks = 2; blocks <= 20000; blocks *= 100)
		receive_strided(blocks);
	for (int size = 16; size <= 1 << 20; size *= 16)
		receive_truncated(size);
	return job_finish();
}
