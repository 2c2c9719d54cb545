/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef SMR_REGION_POOL_H
#define SMR_REGION_POOL_H

/*
 * The inject and SAR pools. A sender takes a buffer with the one atomic step
 * that also records who has it; the owner frees it once it has the payload.
 * Each sender draws on one bank, which caps its share at half. The deep pool
 * has no shares, since a sender that finds it busy still has its bank.
 */

#include <stdbool.h>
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
	struct smr_deep_pool *deep; /* NULL until it is in use */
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

#define SMR_POOL_CLOSED (-2)

/*
 * The same from the deep pool, or SMR_POOL_CLOSED. Turn moves on with each
 * buffer, and its quotient by SMR_DEEP_BUFFERS counts the laps.
 */
int smr_pool_take_deep(struct smr_pool *pool, uint16_t *turn);

/* For the owner: seizes the free buffers. True once it has them all. */
bool smr_deep_pool_seize(struct smr_deep_pool *deep);

/* Frees what a sender held that will never touch the region again. */
void smr_pool_reclaim(struct smr_pool *pool);

static inline unsigned smr_pool_buffer_count(const struct smr_pool *pool)
{
	return SMR_BANK_BUFFERS + (pool->deep ? SMR_DEEP_BUFFERS : 0);
}

static inline size_t smr_pool_buffer_size(unsigned buffer)
{
	return buffer < SMR_INJECT_BUFFERS ? SMR_INJECT_MAX :
					     SMR_SAR_BUFFER_SIZE;
}

static inline uint8_t *smr_pool_buffer(struct smr_pool *pool, unsigned buffer)
{
	struct smr_shelf *shelves = pool->bank->shelves;

	if (buffer >= SMR_BANK_BUFFERS)
		return pool->deep->buffers[buffer - SMR_BANK_BUFFERS];
	if (buffer < SMR_INJECT_BUFFERS)
		return shelves[buffer / SMR_SHELF_INJECTS]
			.inject[buffer % SMR_SHELF_INJECTS];
	buffer -= SMR_INJECT_BUFFERS;
	return shelves[buffer / SMR_SHELF_SARS].sar[buffer % SMR_SHELF_SARS];
}

static inline struct smr_buffer_lease *smr_pool_lease(struct smr_pool *pool,
						      unsigned buffer)
{
	return buffer < SMR_BANK_BUFFERS ?
		       &pool->leases[buffer] :
		       &pool->deep->leases[buffer - SMR_BANK_BUFFERS];
}

/* Starts to fetch the line that smr_pool_free() needs. */
static inline void smr_pool_prepare_free(struct smr_pool *pool, unsigned buffer)
{
	prefetch_for_write(smr_pool_lease(pool, buffer));
}

/* Leaves alone a buffer that this sender does not hold, whatever it says. */
static inline void smr_pool_free(struct smr_pool *pool, unsigned buffer)
{
	_Atomic uint32_t *holder = &smr_pool_lease(pool, buffer)->holder;

	/* Relaxed: nobody else changes a lease that is this sender's. */
	if (atomic_load_explicit(holder, memory_order_relaxed) == pool->holder)
		/* Release, to smr_pool_take(): we have read the buffer. */
		atomic_store_explicit(holder, 0, memory_order_release);
}

#endif
