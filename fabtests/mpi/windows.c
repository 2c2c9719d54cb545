/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * One-sided operations on windows from MPI_Win_create. That memory is private,
 * so an MPI cannot reach it without the provider.
 */
#include <stdint.h>
#include <stdlib.h>

#include "job.h"

#define ROUNDS 50
#define SUM_COUNT 1000

struct shared {
	int64_t ticket;
	int64_t owner;
	int64_t sums[SUM_COUNT];
};

static MPI_Win window_create(void *base, size_t size)
{
	MPI_Win window;

	MPI_Win_create(base, size, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
	return window;
}

/* Puts between fences, then reads the same bytes back under a lock. */
static void put_then_get(MPI_Win window, const char *base, int size, int label)
{
	void *payload = payload_new(size, label), *copy = job_alloc(size);

	MPI_Win_fence(MPI_MODE_NOPRECEDE, window);
	MPI_Put(payload, size, MPI_BYTE, job_next, 1, size, MPI_BYTE, window);
	MPI_Win_fence(MPI_MODE_NOSUCCEED, window);
	payload_verify(base + 1, size, job_previous, label);
	require(base[0] == 0 && base[size + 1] == 0);

	MPI_Win_lock(MPI_LOCK_SHARED, job_next, 0, window);
	MPI_Get(copy, size, MPI_BYTE, job_next, 1, size, MPI_BYTE, window);
	MPI_Win_unlock(job_next, window);
	payload_verify(copy, size, job_rank, label);
	MPI_Barrier(MPI_COMM_WORLD);
	free(payload);
	free(copy);
}

static void move_every_size(void)
{
	int capacity = job_sizes[JOB_SIZE_COUNT - 1] + 2;
	char *base = job_alloc(capacity);
	MPI_Win window = window_create(base, capacity);

	for (int i = 0; i < JOB_SIZE_COUNT; i++)
		put_then_get(window, base, job_sizes[i], i);
	MPI_Win_free(&window);
	free(base);
}

/* Every rank draws tickets from rank 0; none may be drawn twice. */
static void draw_tickets(MPI_Win window)
{
	int count = ROUNDS * job_ranks;
	int *drawn = job_alloc(count * sizeof(*drawn));
	const int64_t one = 1;
	int64_t ticket;

	for (int i = 0; i < ROUNDS; i++) {
		MPI_Fetch_and_op(&one, &ticket, MPI_INT64_T, 0,
				 offsetof(struct shared, ticket), MPI_SUM,
				 window);
		MPI_Win_flush(0, window);
		require(ticket >= 0 && ticket < count);
		drawn[ticket]++;
	}
	MPI_Allreduce(MPI_IN_PLACE, drawn, count, MPI_INT, MPI_SUM,
		      MPI_COMM_WORLD);
	for (int i = 0; i < count; i++)
		require(drawn[i] == 1);
	free(drawn);
}

/* Rank 0 abstains: Open MPI 4.1 crashes on a swap in a rank's own window. */
static void elect_one_owner(MPI_Win window)
{
	const int64_t nobody = 0, self = job_rank + 1;
	int64_t before = self;
	int winners;

	if (job_rank != 0)
		MPI_Compare_and_swap(&self, &nobody, &before, MPI_INT64_T, 0,
				     offsetof(struct shared, owner), window);
	MPI_Win_flush(0, window);
	winners = before == nobody;
	MPI_Allreduce(MPI_IN_PLACE, &winners, 1, MPI_INT, MPI_SUM,
		      MPI_COMM_WORLD);
	require(winners == 1);
}

static void accumulate_everywhere(MPI_Win window, const struct shared *shared)
{
	int64_t terms[SUM_COUNT];

	for (int64_t i = 0; i < SUM_COUNT; i++)
		terms[i] = i * (job_rank + 1);
	for (int target = 0; target < job_ranks; target++)
		MPI_Accumulate(terms, SUM_COUNT, MPI_INT64_T, target,
			       offsetof(struct shared, sums), SUM_COUNT,
			       MPI_INT64_T, MPI_SUM, window);
	MPI_Win_flush_all(window);
	MPI_Barrier(MPI_COMM_WORLD);
	MPI_Win_sync(window);
	for (int64_t i = 0; i < SUM_COUNT; i++)
		require(shared->sums[i] == i * job_ranks * (job_ranks + 1) / 2);
}

static void update_atomically(void)
{
	struct shared *shared = job_alloc(sizeof(*shared));
	MPI_Win window = window_create(shared, sizeof(*shared));

	MPI_Win_lock_all(0, window);
	draw_tickets(window);
	elect_one_owner(window);
	accumulate_everywhere(window, shared);
	MPI_Win_unlock_all(window);
	MPI_Win_free(&window);
	free(shared);
}

int main(void)
{
	job_start(MPI_THREAD_SINGLE);
	move_every_size();
	update_atomically();
	return job_finish();
}
