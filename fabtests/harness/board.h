/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef FT_BOARD_H
#define FT_BOARD_H

/*
 * The memory that the runner and the ranks of one case share; private to the
 * harness. Its atomics are sequentially consistent unless noted: each store
 * pairs with the loads in the conditions that side.c waits for.
 */
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

#include "side.h"

#define FT_MAX_RANKS 1024
#define FT_EXIT_FAILED 1
#define FT_EXIT_SKIPPED 77

struct ft_mailbox {
	atomic_bool full;
	size_t len;
	char bytes[FT_TELL_MAX];
};

struct ft_rank_state {
	_Alignas(64) _Atomic(const char *) place;
	atomic_int pid;
	atomic_uint barriers;
	atomic_bool may_die;
	atomic_bool reaped;
};

struct ft_board {
	unsigned long run_id;
	atomic_uint changes; /* a futex */
	atomic_uint sleepers;
	_Alignas(64) char scratch[FT_SCRATCH_SIZE];
	struct ft_rank_state rank[FT_MAX_RANKS];
	struct ft_mailbox mail[]; /* [to * ranks + from] */
};

extern struct ft_board *ft_board;

void ft_board_open(void);
void ft_board_close(void);

/* Wakes the ranks that sleep on the side channel. */
void ft_board_changed(void);

/* Passes every barrier from now on, and waits until all ranks do. */
void ft_board_finish(void);

#endif
