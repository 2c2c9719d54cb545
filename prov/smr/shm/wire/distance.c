/* SPDX-License-Identifier: BSD-2-Clause */
#include "shm/wire/distance.h"

#include "base/clock.h"

/* Cores under one last-level cache pass a line in 20 to 70 ns. */
#define FAR_NS 95

/* Beyond this, something else was timed. */
#define ABSURD_NS 1000

#define SKIP 31
#define DISAGREEMENTS_TO_CHANGE 3

/* Times a load of the probe line, which the peer has lately written. */
void smr_distance_measure(struct smr_distance *distance,
			  struct smr_header *header)
{
	uint64_t start, ready, end;
	uint32_t probe_line;
	int64_t took;

	/* Neither a miss of the TLB nor our own stores must be in the way. */
	(void) *(volatile uint32_t *) &header->version;
	full_fence();
	start = smr_now();
	ready = smr_now();
	/* Relaxed: only the time matters. */
	probe_line =
		atomic_load_explicit(&header->probe_line, memory_order_relaxed);
	end = smr_now();
	took = (int64_t) (end - ready) - (int64_t) (ready - start);
	distance->skip = 1;
	if (probe_line == distance->probe_line || took > ABSURD_NS)
		return;
	distance->skip = SKIP;
	/* Until now far was a guess; but one slow first load proves nothing. */
	if (!distance->probe_line)
		distance->disagreements = DISAGREEMENTS_TO_CHANGE - 2;
	distance->probe_line = probe_line;
	if ((took > FAR_NS) == distance->far) {
		distance->disagreements = 0;
	} else if (++distance->disagreements < DISAGREEMENTS_TO_CHANGE) {
		distance->skip = 1;
	} else {
		distance->far = !distance->far;
		distance->disagreements = 0;
	}
}
