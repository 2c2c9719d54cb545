/* SPDX-License-Identifier: BSD-2-Clause */
#include "shm/wire/pool.h"

#include <stdbool.h>

#include "base/fault.h"

/* Buffers come free in order, so a busy stretch means a busy pool. */
#define BULK_TRIES 4

static const struct {
	unsigned first;
	unsigned per_half;
} kinds[] = {
	[SMR_POOL_INJECT] = {0, SMR_HALF_INJECTS},
	[SMR_POOL_SAR] = {SMR_INJECT_BUFFERS, SMR_HALF_SARS},
};

void smr_pool_init(struct smr_pool *pool, struct smr_header *header,
		   uint32_t channel)
{
	unsigned mem = channel % SMR_POOLS;
	char *at = (char *) header;

	at = mem ? at + SMR_HEADER_SIZE : at - sizeof(struct smr_pool_mem);
	*pool = (struct smr_pool){
		.mem = (struct smr_pool_mem *) at,
		.owners = header->owners[mem],
		.holder = channel + 1,
		.halves = SMR_POOL_HALVES,
	};
}

void smr_pool_use_half(struct smr_pool *pool)
{
	pool->first_half =
		(pool->holder - 1) % SMR_POOLS ? 0 : SMR_POOL_HALVES - 1;
	pool->halves = 1;
}

static bool try_take(struct smr_buf_owner *owner, uint32_t holder)
{
	uint32_t none = 0;

	/* Acquire, from smr_pool_free(). The relaxed load spares the line. */
	return !atomic_load_explicit(&owner->holder, memory_order_relaxed) &&
	       atomic_compare_exchange_strong_explicit(
		       &owner->holder, &none, holder, memory_order_acquire,
		       memory_order_relaxed);
}

/* Fetches the next buffer's owner line while this payload is being copied. */
static void claim_line(struct smr_buf_owner *owner)
{
	/* Relaxed: nobody reads it. */
	atomic_store_explicit(&owner->claim, 0, memory_order_relaxed);
}

/* Buffers are taken in turn, so the next one was freed longest ago. */
int smr_pool_take(struct smr_pool *pool, enum smr_pool_kind kind)
{
	unsigned per_half = kinds[kind].per_half;
	unsigned first = kinds[kind].first + pool->first_half * per_half;
	unsigned mask = pool->halves * per_half - 1;

	for (unsigned tried = 0; tried <= mask; tried++) {
		unsigned at = (pool->next[kind] + tried) & mask;

		if (!try_take(&pool->owners[first + at], pool->holder))
			continue;
		pool->next[kind] = (at + 1) & mask;
		claim_line(&pool->owners[first + pool->next[kind]]);
		SMR_FAULT("buffer-taken");
		return (int) (first + at);
	}
	return -1;
}

static bool is_seized(struct smr_buf_owner *owner)
{
	/*
	 * Relaxed: nothing follows from it but that the buffer is left alone.
	 */
	return atomic_load_explicit(&owner->holder, memory_order_relaxed) ==
	       SMR_BUF_OWNER_CLOSED;
}

int smr_pool_take_bulk(struct smr_pool *pool, uint16_t *turn)
{
	struct smr_buf_owner *owners = pool->bulk->owners;

	for (unsigned tried = 0; tried < BULK_TRIES; tried++) {
		unsigned at = (*turn + tried) % SMR_BULK_BUFFERS;

		if (try_take(&owners[at], pool->holder)) {
			*turn += tried + 1;
			claim_line(&owners[*turn % SMR_BULK_BUFFERS]);
			SMR_FAULT("buffer-taken");
			return (int) (SMR_POOL_BUFFERS + at);
		}
		if (is_seized(&owners[at]))
			return SMR_POOL_CLOSED;
	}
	return -1;
}

bool smr_bulk_pool_seize(struct smr_bulk_pool *bulk)
{
	bool all = true;

	for (unsigned i = 0; i < SMR_BULK_BUFFERS; i++)
		all &= try_take(&bulk->owners[i], SMR_BUF_OWNER_CLOSED) ||
		       is_seized(&bulk->owners[i]);
	return all;
}

void smr_pool_reclaim(struct smr_pool *pool)
{
	for (unsigned buffer = 0; buffer < smr_pool_buffer_count(pool);
	     buffer++)
		smr_pool_free(pool, buffer);
}
