/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef SMR_REGION_POOL_H
#define SMR_REGION_POOL_H

/*
 * The inject and SAR pools. A sender takes a buffer with the one atomic step
 * that also records who has it; the owner frees it once it has the payload.
 * Each sender draws on one bank, which caps its share at half.
 */

#include <stddef.h>

#include "region/layout.h"

enum smr_pool_kind {
	SMR_POOL_INJECT,
	SMR_POOL_SAR,
};

/* One sender's bank, as either side sees it. */
struct smr_pool {
	struct smr_bank *bank;
	struct smr_buffer_lease *leases;
	uint32_t holder;
	uint8_t next[2];
	uint8_t first_shelf;
	uint8_t shelves;
};

/* The header is the one that lies beside the channel's bank in our mapping. */
void smr_pool_init(struct smr_pool *pool, struct smr_header *header,
		   uint32_t channel);

/* From now on takes only from the shelf that lies beside the header. */
void smr_pool_narrow(struct smr_pool *pool);

/* A buffer's number, or -1 if none is free. */
int smr_pool_take(struct smr_pool *pool, enum smr_pool_kind kind);

/* Frees what a sender held that will never touch the region again. */
void smr_pool_reclaim(struct smr_pool *pool);

static inline size_t smr_pool_buffer_size(unsigned buffer)
{
	return buffer < SMR_INJECT_BUFFERS ? SMR_INJECT_MAX :
					     SMR_SAR_BUFFER_SIZE;
}

static inline uint8_t *smr_pool_buffer(struct smr_pool *pool, unsigned buffer)
{
	struct smr_shelf *shelves = pool->bank->shelves;

	if (buffer < SMR_INJECT_BUFFERS)
		return shelves[buffer / SMR_SHELF_INJECTS]
			.inject[buffer % SMR_SHELF_INJECTS];
	buffer -= SMR_INJECT_BUFFERS;
	return shelves[buffer / SMR_SHELF_SARS].sar[buffer % SMR_SHELF_SARS];
}

/* Starts to fetch the line that smr_pool_free() needs. */
static inline void smr_pool_prepare_free(struct smr_pool *pool, unsigned buffer)
{
	prefetch_for_write(&pool->leases[buffer]);
}

/* Leaves alone a buffer that this sender does not hold, whatever it says. */
static inline void smr_pool_free(struct smr_pool *pool, unsigned buffer)
{
	_Atomic uint32_t *holder = &pool->leases[buffer].holder;

	/* Relaxed: nobody else changes a lease that is this sender's. */
	if (atomic_load_explicit(holder, memory_order_relaxed) == pool->holder)
		/* Release, to smr_pool_take(): we have read the buffer. */
		atomic_store_explicit(holder, 0, memory_order_release);
}

#endif
