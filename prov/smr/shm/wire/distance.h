/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Whether a peer's core is far from ours, so that a line moves between them
 * no faster than through memory. It is measured, since the scheduler and a
 * virtual machine's host both move processes without telling hwloc.
 */
#ifndef SMR_SHM_WIRE_DISTANCE_H
#define SMR_SHM_WIRE_DISTANCE_H

#include <stdbool.h>

#include "shm/wire/layout.h"

struct smr_distance {
	uint32_t probe_line;   /* as last read; 0 before any measurement */
	uint8_t skip;	       /* calls until the next measurement */
	uint8_t disagreements; /* measurements in a row that disagreed */
	bool far;
};

static inline int smr_header_cpu(const struct smr_header *header)
{
	/* Relaxed, with smr_header_set_cpu(): a hint. */
	return atomic_load_explicit(&header->cpu, memory_order_relaxed);
}

/* Peers read the line often, so it is written only for a change. */
static inline void smr_header_set_cpu(struct smr_header *header, int cpu)
{
	/* Relaxed, with smr_header_cpu(). */
	if (smr_header_cpu(header) != cpu)
		atomic_store_explicit(&header->cpu, cpu, memory_order_relaxed);
}

/* For the owner: takes the probe line into its cache. */
static inline void smr_distance_signal(struct smr_header *header,
				       uint32_t value)
{
	/* Relaxed: only the line matters. */
	atomic_store_explicit(&header->probe_line, value, memory_order_relaxed);
}

void smr_distance_measure(struct smr_distance *distance,
			  struct smr_header *header);

/* Measures now and then. Call it where the delay holds nobody up. */
static inline void smr_distance_sample(struct smr_distance *distance,
				       struct smr_header *header)
{
	if (unlikely(!distance->skip--))
		smr_distance_measure(distance, header);
}

#endif
