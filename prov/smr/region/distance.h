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
	uint32_t head;	/* the credit word, as last read */
	uint8_t skip;	/* calls until the next measurement */
	uint8_t doubts; /* measurements in a row that disagreed */
	bool far;
};

void smr_distance_measure(struct smr_distance *distance,
			  struct smr_channel *channel);

/* Call just after publishing, when the time it takes delays nobody. */
static inline void smr_distance_sample(struct smr_distance *distance,
				       struct smr_channel *channel)
{
	if (unlikely(!distance->skip--))
		smr_distance_measure(distance, channel);
}

#endif
