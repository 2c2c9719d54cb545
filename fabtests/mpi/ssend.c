/* SPDX-License-Identifier: BSD-2-Clause */
/* A synchronous send ends only after its receive has been posted. */
#include <stdlib.h>

#include "job.h"

#define EARLY_TESTS 200

static void ssend_before_receive(int size, int tag)
{
	struct message message = {.payload = payload_new(size, tag)};
	int done;

	MPI_Issend(message.payload, size, MPI_BYTE, job_next, tag,
		   MPI_COMM_WORLD, &message.request);
	/* Past the barrier, every message has arrived and none has matched. */
	MPI_Probe(job_previous, tag, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
	MPI_Barrier(MPI_COMM_WORLD);
	for (int i = 0; i < EARLY_TESTS; i++) {
		MPI_Test(&message.request, &done, MPI_STATUS_IGNORE);
		require(!done);
	}
	MPI_Barrier(MPI_COMM_WORLD);

	message_expect(size, job_previous, tag);
	message_finish(&message);
}

/* Passes a blocking send once around the ring. */
static void ssend_in_turn(int size, int tag)
{
	void *payload = payload_new(size, tag);

	if (job_rank != 0)
		message_expect(size, job_previous, tag);
	MPI_Ssend(payload, size, MPI_BYTE, job_next, tag, MPI_COMM_WORLD);
	free(payload);
	if (job_rank == 0)
		message_expect(size, job_previous, tag);
}

int main(void)
{
	job_start(MPI_THREAD_SINGLE);
	for (int i = 0; i < JOB_SIZE_COUNT; i++) {
		ssend_before_receive(job_sizes[i], i);
		ssend_in_turn(job_sizes[i], i);
	}
	return job_finish();
}
