/* SPDX-License-Identifier: BSD-2-Clause */
#include "job.h"

#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

const int job_sizes[JOB_SIZE_COUNT] = {
	0,    1,    8,	   40,	  41,	  255,	   1024,
	4096, 4097, 16385, 65536, 262147, 1048576, 4194309,
};

int job_rank, job_ranks, job_next, job_previous;

/* Only a tally: job_finish reads it after every thread has been joined. */
static _Atomic uint64_t verified_bytes;

void job_start(int thread_level)
{
	int provided;

	MPI_Init_thread(NULL, NULL, thread_level, &provided);
	MPI_Comm_rank(MPI_COMM_WORLD, &job_rank);
	MPI_Comm_size(MPI_COMM_WORLD, &job_ranks);
	require(provided >= thread_level);
	require(job_ranks >= 2 && job_ranks <= JOB_MAX_RANKS);
	job_next = (job_rank + 1) % job_ranks;
	job_previous = (job_rank + job_ranks - 1) % job_ranks;
}

int job_finish(void)
{
	uint64_t own =
		atomic_load_explicit(&verified_bytes, memory_order_relaxed);
	uint64_t total;

	MPI_Reduce(&own, &total, 1, MPI_UINT64_T, MPI_SUM, 0, MPI_COMM_WORLD);
	if (job_rank == 0)
		printf("verified %llu bytes\n", (unsigned long long) total);
	MPI_Finalize();
	return EXIT_SUCCESS;
}

void job_fail(const char *file, int line, const char *condition)
{
	printf("rank %d: %s:%d: not true: %s\n", job_rank, file, line,
	       condition);
	fflush(stdout);
	MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
	abort();
}

void *job_alloc(size_t size)
{
	void *buf = calloc(1, size + 1);

	require(buf);
	return buf;
}

void job_count_verified(size_t size)
{
	atomic_fetch_add_explicit(&verified_bytes, size, memory_order_relaxed);
}

/* Has no short period, so a chunk that lands in the wrong place shows. */
static uint8_t payload_byte(uint32_t offset, uint32_t author, uint32_t label)
{
	uint32_t mixed = (offset + 1) * 2654435761u + author * 0x85ebca6bu +
			 label * 0xc2b2ae35u;

	return (mixed ^ mixed >> 15) * 0x2c1b3c6du >> 24;
}

void payload_fill(void *buf, int size, int author, int label)
{
	uint8_t *bytes = buf;

	for (int i = 0; i < size; i++)
		bytes[i] = payload_byte(i, author, label);
}

void payload_verify(const void *buf, int size, int author, int label)
{
	const uint8_t *bytes = buf;
	int good = 0;

	while (good < size && bytes[good] == payload_byte(good, author, label))
		good++;
	if (good < size)
		printf("payload %d of rank %d differs at byte %d of %d\n",
		       label, author, good, size);
	require(good == size);
	if (author != job_rank)
		job_count_verified(size);
}

void *payload_new(int size, int label)
{
	void *buf = job_alloc(size);

	payload_fill(buf, size, job_rank, label);
	return buf;
}

void message_start(struct message *message, int size, int dest, int tag)
{
	message->payload = payload_new(size, tag);
	MPI_Isend(message->payload, size, MPI_BYTE, dest, tag, MPI_COMM_WORLD,
		  &message->request);
}

void message_finish(struct message *message)
{
	MPI_Wait(&message->request, MPI_STATUS_IGNORE);
	free(message->payload);
}

void message_expect(int size, int source, int tag)
{
	char *buf = job_alloc(size + 1);
	MPI_Status status;

	MPI_Recv(buf, size + 1, MPI_BYTE, source, tag, MPI_COMM_WORLD, &status);
	status_verify(&status, size, source, tag);
	payload_verify(buf, size, source, tag);
	require(buf[size] == 0);
	free(buf);
}

void status_verify(const MPI_Status *status, int size, int source, int tag)
{
	int count;

	MPI_Get_count(status, MPI_BYTE, &count);
	require(count == size);
	require(status->MPI_SOURCE == source);
	require(status->MPI_TAG == tag);
}
