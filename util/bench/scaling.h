/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef SMR_BENCH_SCALING_H
#define SMR_BENCH_SCALING_H

/* One rank's part in a test of scaling, where all ranks send at once. */
#include "bench/link.h"

/* Shared by the ranks. A barrier lies between each write and its reads. */
struct scaling_board {
	struct {
		uint64_t start_ns;
		uint64_t end_ns;
	} slices[SPEC_MAX_RANKS];
};

/* Every rank calls this, and gets the rate of all together. Checks the data. */
double scaling_play(struct link *link, const struct spec *spec,
		    struct scaling_board *board);

#endif
