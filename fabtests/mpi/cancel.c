/* SPDX-License-Identifier: BSD-2-Clause */
/* A cancelled receive takes nothing; a matched one cannot be cancelled. */
#include <stdlib.h>

#include "job.h"

static bool request_cancel(MPI_Request *request)
{
	MPI_Status status;
	int cancelled;

	MPI_Cancel(request);
	MPI_Wait(request, &status);
	MPI_Test_cancelled(&status, &cancelled);
	return cancelled;
}

/* Of two receives for one message, cancelling the first feeds the second. */
static void cancel_unmatched(int size, int source, int tag)
{
	char *first = job_alloc(size), *second = job_alloc(size);
	MPI_Request cancelled, kept;
	struct message message;

	MPI_Irecv(first, size, MPI_BYTE, source, tag, MPI_COMM_WORLD,
		  &cancelled);
	MPI_Irecv(second, size, MPI_BYTE, source, tag, MPI_COMM_WORLD, &kept);
	require(request_cancel(&cancelled));
	MPI_Barrier(MPI_COMM_WORLD);

	message_start(&message, size, job_next, tag);
	MPI_Wait(&kept, MPI_STATUS_IGNORE);
	message_finish(&message);
	payload_verify(second, size, job_previous, tag);
	for (int i = 0; i < size; i++)
		require(first[i] == 0);
	free(first);
	free(second);
}

/* The arrival of a later message shows that the earlier one has matched. */
static void cancel_matched(int size, int tag)
{
	void *buf = job_alloc(size);
	struct message message, later;
	MPI_Request request;

	MPI_Irecv(buf, size, MPI_BYTE, job_previous, tag, MPI_COMM_WORLD,
		  &request);
	message_start(&message, size, job_next, tag);
	message_start(&later, 0, job_next, tag);
	message_expect(0, job_previous, tag);
	require(!request_cancel(&request));
	payload_verify(buf, size, job_previous, tag);
	message_finish(&message);
	message_finish(&later);
	free(buf);
}

int main(void)
{
	job_start(MPI_THREAD_SINGLE);
	for (int i = 0; i < JOB_SIZE_COUNT; i++) {
		cancel_unmatched(job_sizes[i], job_previous, i);
		cancel_unmatched(job_sizes[i], MPI_ANY_SOURCE, i);
		cancel_matched(job_sizes[i], i);
	}
	return job_finish();
}
