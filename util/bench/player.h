/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef SMR_BENCH_PLAYER_H
#define SMR_BENCH_PLAYER_H

#include "bench/duet.h"
#include "bench/link.h"

/* One of the two ranks that a test times. */
struct player {
	struct link link; /* first, so that a player serves link_progress() */
	struct spec spec;
	struct duet duet;
	char *out;
	char *in;
	uint64_t count; /* stamps or one-sided operations so far */
	uint64_t key;	/* of the target's memory */
	struct fi_context2 sends[SPEC_WINDOW + 1];
	struct fi_context2 receives[SPEC_WINDOW + 1];
};

/* How the target of a one-sided test tells the initiator where to write. */
struct player_window {
	uint64_t key;
	uint64_t operations;
};

/* Each sets up its tests, measures, and checks the data. */
void two_sided_play(struct player *player, struct reading *readings);
void one_sided_play(struct player *player, struct player_window *window,
		    struct reading *readings);

#endif
