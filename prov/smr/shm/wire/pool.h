/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The inject and SAR pools. A sender takes a buffer with the one atomic step
 * that also records who has it; the owner frees it once it has the payload.
 * Each sender draws on one pool, which caps its share at half. The bulk pool
 * has no shares, since a sender that finds it busy still has its pool.
 */
#ifndef SMR_SHM_WIRE_POOL_H
#define SMR_SHM_WIRE_POOL_H

#include <stdbool.h>
#include <stddef.h>

#include "shm/wire/layout.h"

enum smr_pool_kind {
	SMR_POOL_INJECT,
	SMR_POOL_SAR,
};

/* One sender's pool, as either side sees it. */
struct smr_pool {
	struct smr_pool_mem *mem;
	struct smr_buf_owner *owners;
	struct smr_bulk_pool *bulk; /* NULL until it is in use */
	uint32_t holder;
	uint8_t next[2];
	uint8_t first_half;
	uint8_t halves;
};

/* The header is the one that lies beside the channel's pool in our mapping. */
void smr_pool_init(struct smr_pool *pool, struct smr_header *header,
		   uint32_t channel);

/* From now on takes only from the half that lies beside the header. */
void smr_pool_use_half(struct smr_pool *pool);

/* A buffer's number, or -1 if none is free. */
int smr_pool_take(struct smr_pool *pool, enum smr_pool_kind kind);

#define SMR_POOL_CLOSED (-2)

/*
 * The same from the bulk pool, or SMR_POOL_CLOSED. Turn moves on with each
 * buffer, and its quotient by SMR_BULK_BUFFERS counts the laps.
 */
int smr_pool_take_bulk(struct smr_pool *pool, uint16_t *turn);

/* For the owner: seizes the free buffers. True once it has them all. */
bool smr_bulk_pool_seize(struct smr_bulk_pool *bulk);

/* Frees what a sender held that will never touch the region again. */
void smr_pool_reclaim(struct smr_pool *pool);

static inline unsigned smr_pool_buffer_count(const struct smr_pool *pool)
{
	return SMR_POOL_BUFFERS + (pool->bulk ? SMR_BULK_BUFFERS : 0);
}

static inline size_t smr_pool_buffer_size(unsigned buffer)
{
	return buffer < SMR_INJECT_BUFFERS ? SMR_INJECT_MAX :
					     SMR_SAR_BUFFER_SIZE;
}

static inline uint8_t *smr_pool_buffer(struct smr_pool *pool, unsigned buffer)
{
	struct smr_pool_half *halves = pool->mem->halves;

	if (buffer >= SMR_POOL_BUFFERS)
		return pool->bulk->buffers[buffer - SMR_POOL_BUFFERS];
	if (buffer < SMR_INJECT_BUFFERS)
		return halves[buffer / SMR_HALF_INJECTS]
			.inject[buffer % SMR_HALF_INJECTS];
	buffer -= SMR_INJECT_BUFFERS;
	return halves[buffer / SMR_HALF_SARS].sar[buffer % SMR_HALF_SARS];
}

static inline struct smr_buf_owner *smr_pool_buf_owner(struct smr_pool *pool,
						       unsigned buffer)
{
	return buffer < SMR_POOL_BUFFERS ?
		       &pool->owners[buffer] :
		       &pool->bulk->owners[buffer - SMR_POOL_BUFFERS];
}

/* Starts to fetch the line that smr_pool_free() needs. */
static inline void smr_pool_prepare_free(struct smr_pool *pool, unsigned buffer)
{
	prefetch_for_write(smr_pool_buf_owner(pool, buffer));
}

/* Leaves alone a buffer that this sender does not hold, whatever it says. */
static inline void smr_pool_free(struct smr_pool *pool, unsigned buffer)
{
	_Atomic uint32_t *holder = &smr_pool_buf_owner(pool, buffer)->holder;

	/* Relaxed: nobody else changes a holder that names this sender. */
	if (atomic_load_explicit(holder, memory_order_relaxed) == pool->holder)
		/* Release, to smr_pool_take(): we have read the buffer. */
		atomic_store_explicit(holder, 0, memory_order_release);
}

#endif
