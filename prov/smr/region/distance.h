/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef SMR_REGION_DISTANCE_H
#define SMR_REGION_DISTANCE_H

/*
 * Whether a peer's core is far from ours, so that a line moves between them
 * no faster than through memory. It is measured, since the scheduler and a
 * virtual machine's host both move processes without telling hwloc.
 */

#include <stdbool.h>

#include "region/layout.h"

struct smr_distance {
	uint32_t beacon; /* as last read; 0 until something has been measured */
	uint8_t skip;	 /* calls until the next measurement */
	uint8_t doubts;	 /* measurements in a row that disagreed */
	bool far;
};

/* For the owner: takes the beacon's line into its cache. */
static inline void smr_distance_signal(struct smr_header *header,
				       uint32_t value)
{
	/* Relaxed: only the line matters. */
	atomic_store_explicit(&header->beacon, value, memory_order_relaxed);
}

void smr_distance_measure(struct smr_distance *distance,
			  struct smr_header *header);

/* Measures now and then. Call it when the time that takes delays nobody. */
static inline void smr_distance_sample(struct smr_distance *distance,
				       struct smr_header *header)
{
	if (unlikely(!distance->skip--))
		smr_distance_measure(distance, header);
}

#endif
