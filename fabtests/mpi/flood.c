/* SPDX-License-Identifier: BSD-2-Clause */
/* Legal programs that start far more sends than any receiver would buffer. */
#include <stdlib.h>

#include "job.h"

#define FLOOD_TAG 1

static const struct flood {
	int count, size;
} floods[] = {{8000, 65536}, {4500, 1048576}, {70000, 4096}};

/* All its sends read one payload. */
struct outflow {
	void *payload;
	MPI_Request *requests;
};

static struct outflow flood_start(const struct flood *flood, int dest)
{
	struct outflow out = {payload_new(flood->size, FLOOD_TAG),
			      job_alloc(flood->count * sizeof(MPI_Request))};

	for (int i = 0; i < flood->count; i++)
		MPI_Isend(out.payload, flood->size, MPI_BYTE, dest, FLOOD_TAG,
			  MPI_COMM_WORLD, &out.requests[i]);
	return out;
}

static void flood_finish(const struct flood *flood, struct outflow out)
{
	for (int i = 0; i < flood->count; i++)
		MPI_Wait(&out.requests[i], MPI_STATUS_IGNORE);
	free(out.requests);
	free(out.payload);
}

/* Checking every byte would take longer than all else. */
static void flood_receive(const struct flood *flood, int source)
{
	void *buf = job_alloc(flood->size);
	MPI_Status status;

	for (int i = 0; i < flood->count; i++) {
		if (i % 500 == 499) {
			message_expect(flood->size, source, FLOOD_TAG);
			continue;
		}
		MPI_Recv(buf, flood->size, MPI_BYTE, source, FLOOD_TAG,
			 MPI_COMM_WORLD, &status);
		status_verify(&status, flood->size, source, FLOOD_TAG);
	}
	free(buf);
}

/* Ranks 0 and 1 flood each other before either posts a receive. */
static void both_send_first(const struct flood *flood)
{
	struct outflow out;

	if (job_rank > 1)
		return;
	out = flood_start(flood, !job_rank);
	flood_receive(flood, !job_rank);
	flood_finish(flood, out);
}

/* Rank 1 floods rank 0, which first wants the last rank's second message. */
static void flood_beside_two_messages(const struct flood *flood)
{
	struct message first, second;
	struct outflow out = {0};

	if (job_rank == 1)
		out = flood_start(flood, 0);
	MPI_Barrier(MPI_COMM_WORLD);
	if (job_rank == job_ranks - 1) {
		message_start(&first, 8, 0, FLOOD_TAG + 1);
		message_start(&second, 8, 0, FLOOD_TAG + 2);
		message_finish(&first);
		message_finish(&second);
	}
	if (job_rank == 0) {
		message_expect(8, job_ranks - 1, FLOOD_TAG + 2);
		message_expect(8, job_ranks - 1, FLOOD_TAG + 1);
		flood_receive(flood, 1);
	}
	if (job_rank == 1)
		flood_finish(flood, out);
}

int main(void)
{
	job_start(MPI_THREAD_SINGLE);
	for (size_t i = 0; i < sizeof(floods) / sizeof(*floods); i++) {
		both_send_first(&floods[i]);
		flood_beside_two_messages(&floods[i]);
	}
	return job_finish();
}
