/* SPDX-License-Identifier: BSD-2-Clause */
/* MPI_THREAD_MULTIPLE: threads send, claim and reduce at the same time. */
#include <pthread.h>
#include <stdlib.h>

#include "job.h"

#define THREAD_COUNT 3
#define ROUNDS 4

struct worker {
	pthread_t thread;
	int index;
	MPI_Comm comm;
};

static void claim_and_verify(int size, int tag)
{
	void *buf = job_alloc(size);
	MPI_Message claimed;
	MPI_Status status;

	MPI_Mprobe(job_previous, tag, MPI_COMM_WORLD, &claimed, &status);
	status_verify(&status, size, job_previous, tag);
	MPI_Mrecv(buf, size, MPI_BYTE, &claimed, MPI_STATUS_IGNORE);
	payload_verify(buf, size, job_previous, tag);
	free(buf);
}

static void worker_exchange(const struct worker *worker, int round)
{
	struct message messages[JOB_SIZE_COUNT];
	int first_tag = (round * THREAD_COUNT + worker->index) * JOB_SIZE_COUNT;

	for (int i = 0; i < JOB_SIZE_COUNT; i++)
		message_start(&messages[i], job_sizes[i], job_next,
			      first_tag + i);
	for (int i = 0; i < JOB_SIZE_COUNT; i++) {
		if ((round + i) % 2)
			claim_and_verify(job_sizes[i], first_tag + i);
		else
			message_expect(job_sizes[i], job_previous,
				       first_tag + i);
	}
	for (int i = 0; i < JOB_SIZE_COUNT; i++)
		message_finish(&messages[i]);
}

static void *worker_main(void *arg)
{
	const struct worker *worker = arg;

	for (int round = 0; round < ROUNDS; round++) {
		int term = round * THREAD_COUNT + worker->index, sum;

		worker_exchange(worker, round);
		MPI_Allreduce(&term, &sum, 1, MPI_INT, MPI_SUM, worker->comm);
		require(sum == term * job_ranks);
	}
	return NULL;
}

int main(void)
{
	struct worker workers[THREAD_COUNT];

	job_start(MPI_THREAD_MULTIPLE);
	for (int i = 0; i < THREAD_COUNT; i++) {
		workers[i].index = i;
		MPI_Comm_dup(MPI_COMM_WORLD, &workers[i].comm);
	}
	for (int i = 0; i < THREAD_COUNT; i++)
		require(!pthread_create(&workers[i].thread, NULL, worker_main,
					&workers[i]));
	for (int i = 0; i < THREAD_COUNT; i++) {
		require(!pthread_join(workers[i].thread, NULL));
		MPI_Comm_free(&workers[i].comm);
	}
	return job_finish();
}
