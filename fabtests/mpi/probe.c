/* SPDX-License-Identifier: BSD-2-Clause */
/* Probes see a message without taking it; matched probes reserve it. */
#include <stdlib.h>

#include "job.h"

static void probe_misses(int source, int tag)
{
	MPI_Message claimed;
	int found;

	MPI_Iprobe(source, tag, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
	require(!found);
	MPI_Improbe(source, tag, MPI_COMM_WORLD, &found, &claimed,
		    MPI_STATUS_IGNORE);
	require(!found);
}

static void probe_then_receive(int size, int tag)
{
	struct message message;
	MPI_Status status;

	message_start(&message, size, job_next, tag);
	MPI_Probe(MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &status);
	status_verify(&status, size, job_previous, tag);
	MPI_Probe(job_previous, tag, MPI_COMM_WORLD, &status);
	status_verify(&status, size, job_previous, tag);
	probe_misses(job_rank, tag);
	message_expect(size, job_previous, tag);
	probe_misses(job_previous, tag);
	message_finish(&message);
}

/* Claims every message, then receives them last first. */
static void claim_then_receive(void)
{
	struct message messages[JOB_SIZE_COUNT];
	MPI_Message claimed[JOB_SIZE_COUNT];
	MPI_Status status;

	for (int i = 0; i < JOB_SIZE_COUNT; i++)
		message_start(&messages[i], job_sizes[i], job_next, i);
	for (int i = 0; i < JOB_SIZE_COUNT; i++) {
		MPI_Mprobe(job_previous, MPI_ANY_TAG, MPI_COMM_WORLD,
			   &claimed[i], &status);
		status_verify(&status, job_sizes[i], job_previous, i);
	}
	probe_misses(MPI_ANY_SOURCE, MPI_ANY_TAG);

	for (int i = JOB_SIZE_COUNT - 1; i >= 0; i--) {
		void *buf = job_alloc(job_sizes[i]);

		MPI_Mrecv(buf, job_sizes[i], MPI_BYTE, &claimed[i], &status);
		status_verify(&status, job_sizes[i], job_previous, i);
		payload_verify(buf, job_sizes[i], job_previous, i);
		free(buf);
	}
	for (int i = 0; i < JOB_SIZE_COUNT; i++)
		message_finish(&messages[i]);
}

int main(void)
{
	job_start(MPI_THREAD_SINGLE);
	probe_misses(MPI_ANY_SOURCE, MPI_ANY_TAG);
	MPI_Barrier(MPI_COMM_WORLD);
	for (int i = 0; i < JOB_SIZE_COUNT; i++)
		probe_then_receive(job_sizes[i], i);
	MPI_Barrier(MPI_COMM_WORLD);
	claim_then_receive();
	return job_finish();
}
