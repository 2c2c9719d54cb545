/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef BENCH_MPI_BENCH_H
#define BENCH_MPI_BENCH_H

#include <mpi.h>

#include "bench/duet.h"

#define WORLD MPI_COMM_WORLD

enum {
	TAG_DATA,
	TAG_REPLY,
	TAG_UNUSED
};

struct player {
	struct spec spec;
	struct duet duet;
	const struct pattern *pattern;
	MPI_Win window;
	char *out;
	char *in;
	uint64_t stamp;
};

/* One step of an application. Its figure is the time of that step. */
struct pattern {
	const char *name;
	void (*step)(struct player *player);
	size_t blocks; /* of the row's size, in each buffer */
	bool is_one_sided;
};

_Noreturn void fail(const char *what, const char *why);

/* NULL if there is no such pattern. */
const struct pattern *pattern_find(const char *name);

/* Runs the player's pattern on both ranks, and rank 0 gets the readings. */
void pattern_measure(struct player *player, struct reading *readings);

#endif
