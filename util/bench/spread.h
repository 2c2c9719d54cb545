/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef SMR_BENCH_SPREAD_H
#define SMR_BENCH_SPREAD_H

/* Gives each rank of a test of scaling a core, by hwloc's caches and sockets.
 */
#include <sched.h>
#include <stdbool.h>

#include "bench/spec.h"

struct cores {
	int count;
	int cpus[CPU_SETSIZE]; /* by rank; one hardware thread of each core */
	const char *lack;      /* why there are fewer than two, or NULL */
	bool repeats; /* they are the same as those of a narrower spread */
};

/* Uses only the allowed CPUs. False if hwloc cannot read the machine. */
bool spread_find_cores(const cpu_set_t *allowed,
		       struct cores by_spread[SPREAD_COUNT]);

#endif
