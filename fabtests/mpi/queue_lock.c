/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A queue lock, as mpi4py builds one. A rank clears its own link without a
 * flush and then joins the queue, so a successor's link must not land before
 * that.
 */
#include <unistd.h>

#include "job.h"

#define ROUNDS 300
#define NOBODY (-1)

enum {
	GRANTED,
	NEXT,
	TAIL,
	COUNTER,
	WORDS
};

static volatile int *words;
static MPI_Win window;

static void store(int value, int rank, int word)
{
	static int kept[8];
	static unsigned used;
	int *operand = &kept[used++ % 8];

	*operand = value;
	MPI_Accumulate(operand, 1, MPI_INT, rank, word, 1, MPI_INT, MPI_REPLACE,
		       window);
}

/* Each rank in turn loses its core, so that its successor gets ahead. */
static void pause_in_turn(void)
{
	static int calls;

	if (calls++ % job_ranks == job_rank)
		usleep(1000);
}

static int swap(int value, int word)
{
	int before;

	MPI_Fetch_and_op(&value, &before, MPI_INT, 0, word, MPI_REPLACE,
			 window);
	if (word == TAIL)
		pause_in_turn();
	MPI_Win_flush(0, window);
	return before;
}

static int await_change(int word, int from)
{
	int found;

	for (MPI_Win_sync(window); words[word] == from; MPI_Win_sync(window))
		MPI_Iprobe(MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, &found,
			   MPI_STATUS_IGNORE);
	return words[word];
}

static void acquire(void)
{
	int previous;

	store(NOBODY, job_rank, NEXT);
	previous = swap(job_rank, TAIL);
	MPI_Win_flush(job_rank, window);
	if (previous == NOBODY)
		return;
	store(job_rank, previous, NEXT);
	MPI_Win_flush(previous, window);
	await_change(GRANTED, 0);
}

static void release(void)
{
	int nobody = NOBODY, last;

	store(0, job_rank, GRANTED);
	MPI_Compare_and_swap(&nobody, &job_rank, &last, MPI_INT, 0, TAIL,
			     window);
	MPI_Win_flush_all(window);
	if (last != job_rank)
		store(1, await_change(NEXT, NOBODY), GRANTED);
	MPI_Win_flush_all(window);
}

int main(void)
{
	job_start(MPI_THREAD_SINGLE);
	MPI_Win_allocate(WORDS * sizeof(int), sizeof(int), MPI_INFO_NULL,
			 MPI_COMM_WORLD, (void *) &words, &window);
	words[GRANTED] = words[COUNTER] = 0;
	words[TAIL] = NOBODY;
	MPI_Win_lock_all(0, window);
	MPI_Barrier(MPI_COMM_WORLD);
	for (int i = 0; i < ROUNDS; i++) {
		MPI_Barrier(MPI_COMM_WORLD);
		acquire();
		require(swap(swap(NOBODY, COUNTER) + 1, COUNTER) == NOBODY);
		release();
	}
	MPI_Barrier(MPI_COMM_WORLD);
	MPI_Win_sync(window);
	require(job_rank || words[COUNTER] == ROUNDS * job_ranks);
	job_count_verified(1);
	MPI_Win_unlock_all(window);
	MPI_Win_free(&window);
	return job_finish();
}
