/* SPDX-License-Identifier: BSD-2-Clause */
#include "side.h"

#include <glob.h>
#include <limits.h>
#include <linux/futex.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "board.h"
#include "case.h"
#include "endpoint.h"

#define LOAD(word) atomic_load_explicit(&(word), memory_order_seq_cst)
#define STORE(word, v) atomic_store_explicit(&(word), v, memory_order_seq_cst)
#define ADD(word, v) atomic_fetch_add_explicit(&(word), v, memory_order_seq_cst)

struct ft_board *ft_board;

static size_t board_size(void)
{
	return sizeof(*ft_board) +
	       sizeof(struct ft_mailbox) * ft_ranks * ft_ranks;
}

void ft_board_open(void)
{
	ft_board = mmap(NULL, board_size(), PROT_READ | PROT_WRITE,
			MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	if (ft_board == MAP_FAILED ||
	    getrandom(&ft_board->run_id, sizeof(ft_board->run_id), 0) < 0) {
		perror("cannot set up the side channel");
		exit(FT_EXIT_FAILED);
	}
}

void ft_board_close(void)
{
	munmap(ft_board, board_size());
}

void ft_board_changed(void)
{
	ADD(ft_board->changes, 1);
	if (LOAD(ft_board->sleepers))
		syscall(SYS_futex, &ft_board->changes, FUTEX_WAKE, INT_MAX);
}

static void wait_until(bool (*holds)(const void *), const void *arg,
		       enum ft_waiting waiting)
{
	for (;;) {
		unsigned seen = LOAD(ft_board->changes);

		if (holds(arg))
			return;
		if (waiting == FT_DRIVING && ft_progress())
			continue;
		ADD(ft_board->sleepers, 1);
		syscall(SYS_futex, &ft_board->changes, FUTEX_WAIT, seen, NULL);
		ADD(ft_board->sleepers, -1);
	}
}

static bool is_set(const void *flag)
{
	return LOAD(*(atomic_bool *) flag);
}

static bool is_clear(const void *flag)
{
	return !is_set(flag);
}

static bool all_arrived(const void *barriers)
{
	for (int i = 0; i < ft_ranks; i++) {
		struct ft_rank_state *rank = &ft_board->rank[i];

		if (LOAD(rank->barriers) < *(const unsigned *) barriers &&
		    !LOAD(rank->reaped))
			return false;
	}
	return true;
}

static void arrive(unsigned barriers, enum ft_waiting waiting)
{
	STORE(ft_board->rank[ft_rank].barriers, barriers);
	ft_board_changed();
	wait_until(all_arrived, &barriers, waiting);
}

void ft_side_barrier(enum ft_waiting waiting)
{
	arrive(LOAD(ft_board->rank[ft_rank].barriers) + 1, waiting);
}

void ft_board_finish(void)
{
	arrive(UINT_MAX, FT_DRIVING);
}

void ft_side_tell(int to, const void *bytes, size_t len)
{
	struct ft_mailbox *box = &ft_board->mail[to * ft_ranks + ft_rank];

	if (len > FT_TELL_MAX)
		ft_fail("a note of %zu bytes exceeds FT_TELL_MAX", len);
	wait_until(is_clear, &box->full, FT_IDLE);
	box->len = len;
	if (len)
		memcpy(box->bytes, bytes, len);
	STORE(box->full, true);
	ft_board_changed();
}

void ft_side_hear(int from, void *bytes, size_t len, enum ft_waiting waiting)
{
	struct ft_mailbox *box = &ft_board->mail[ft_rank * ft_ranks + from];

	wait_until(is_set, &box->full, waiting);
	if (box->len != len)
		ft_fail("rank %d told %zu bytes, not %zu", from, box->len, len);
	if (len)
		memcpy(bytes, box->bytes, len);
	STORE(box->full, false);
	ft_board_changed();
}

void ft_side_allgather(const void *mine, void *all, size_t len)
{
	for (int i = 0; i < ft_ranks; i++)
		ft_side_tell(i, mine, len);
	for (int i = 0; i < ft_ranks; i++)
		ft_side_hear(i, (char *) all + i * len, len, FT_IDLE);
}

void *ft_scratch(void)
{
	return ft_board->scratch;
}

static bool has_started(const void *rank)
{
	return LOAD(((struct ft_rank_state *) rank)->pid);
}

pid_t ft_pid(int rank)
{
	wait_until(has_started, &ft_board->rank[rank], FT_IDLE);
	return LOAD(ft_board->rank[rank].pid);
}

void ft_allow_death(int rank)
{
	STORE(ft_board->rank[rank].may_die, true);
}

void ft_await_exit(int rank)
{
	wait_until(is_set, &ft_board->rank[rank].reaped, FT_IDLE);
}

static bool thread_is_awake(const char *stat_path)
{
	FILE *file = fopen(stat_path, "re");
	const char *name_end = NULL;
	char line[128];

	if (!file)
		return false;
	if (fgets(line, sizeof(line), file))
		name_end = strrchr(line, ')');
	fclose(file);
	return name_end && (name_end[2] == 'R' || name_end[2] == 'D');
}

static bool is_asleep(int rank)
{
	char pattern[64] = "/proc/self/task/*/stat";
	struct ft_rank_state *state = &ft_board->rank[rank];
	bool is_mine = rank == ft_rank;
	glob_t threads;
	int awake = 0;

	if (LOAD(state->reaped) || LOAD(state->barriers) == UINT_MAX)
		return true;
	if (!is_mine)
		snprintf(pattern, sizeof(pattern), "/proc/%d/task/*/stat",
			 (int) ft_pid(rank));
	/* Without /proc, the caller's pause is all that can be done. */
	if (glob(pattern, 0, NULL, &threads))
		return true;
	for (size_t i = 0; i < threads.gl_pathc; i++)
		awake += thread_is_awake(threads.gl_pathv[i]);
	globfree(&threads);
	return awake <= (is_mine ? 1 : 0);
}

void ft_side_await_asleep(int rank)
{
	/* A rank that still sleeps in a finished barrier must not count. */
	ft_board_changed();
	do
		ft_sleep_ms(1);
	while (!is_asleep(rank));
}

void ft_kill(int rank)
{
	ft_allow_death(rank);
	if (!LOAD(ft_board->rank[rank].reaped))
		kill(ft_pid(rank), SIGKILL);
	ft_await_exit(rank);
}
