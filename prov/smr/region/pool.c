/* SPDX-License-Identifier: BSD-2-Clause */
#include "region/pool.h"

#include <stdbool.h>

#include "base/fault.h"

/* Buffers come free in order, so a busy stretch means a busy pool. */
#define DEEP_TRIES 4

static const struct {
	unsigned first;
	unsigned per_shelf;
} kinds[] = {
	[SMR_POOL_INJECT] = {0, SMR_SHELF_INJECTS},
	[SMR_POOL_SAR] = {SMR_INJECT_BUFFERS, SMR_SHELF_SARS},
};

void smr_pool_init(struct smr_pool *pool, struct smr_header *header,
		   uint32_t channel)
{
	unsigned bank = channel % SMR_BANKS;
	char *at = (char *) header;

	at = bank ? at + SMR_HEADER_SIZE : at - sizeof(struct smr_bank);
	*pool = (struct smr_pool){
		.bank = (struct smr_bank *) at,
		.leases = header->leases[bank],
		.holder = channel + 1,
		.shelves = SMR_SHELVES,
	};
}

void smr_pool_narrow(struct smr_pool *pool)
{
	pool->first_shelf =
		(pool->holder - 1) % SMR_BANKS ? 0 : SMR_SHELVES - 1;
	pool->shelves = 1;
}

static bool try_lease(struct smr_buffer_lease *lease, uint32_t holder)
{
	uint32_t none = 0;

	/* Acquire, from smr_pool_free(). The relaxed load spares the line. */
	return !atomic_load_explicit(&lease->holder, memory_order_relaxed) &&
	       atomic_compare_exchange_strong_explicit(
		       &lease->holder, &none, holder, memory_order_acquire,
		       memory_order_relaxed);
}

/* Has the next lease at hand by the time that this payload has been copied. */
static void claim_line(struct smr_buffer_lease *lease)
{
	/* Relaxed: nobody reads it. */
	atomic_store_explicit(&lease->claim, 0, memory_order_relaxed);
}

/* Buffers are taken in turn, so the next one was freed longest ago. */
int smr_pool_take(struct smr_pool *pool, enum smr_pool_kind kind)
{
	unsigned per_shelf = kinds[kind].per_shelf;
	unsigned first = kinds[kind].first + pool->first_shelf * per_shelf;
	unsigned mask = pool->shelves * per_shelf - 1;

	for (unsigned tried = 0; tried <= mask; tried++) {
		unsigned at = (pool->next[kind] + tried) & mask;

		if (!try_lease(&pool->leases[first + at], pool->holder))
			continue;
		pool->next[kind] = (at + 1) & mask;
		claim_line(&pool->leases[first + pool->next[kind]]);
		SMR_FAULT("buffer-taken");
		return (int) (first + at);
	}
	return -1;
}

static bool is_seized(struct smr_buffer_lease *lease)
{
	/* Relaxed: nothing follows from it but that the buffer is left alone.
	 */
	return atomic_load_explicit(&lease->holder, memory_order_relaxed) ==
	       SMR_LEASE_SEIZED;
}

int smr_pool_take_deep(struct smr_pool *pool, uint16_t *turn)
{
	struct smr_buffer_lease *leases = pool->deep->leases;

	for (unsigned tried = 0; tried < DEEP_TRIES; tried++) {
		unsigned at = (*turn + tried) % SMR_DEEP_BUFFERS;

		if (try_lease(&leases[at], pool->holder)) {
			*turn += tried + 1;
			claim_line(&leases[*turn % SMR_DEEP_BUFFERS]);
			SMR_FAULT("buffer-taken");
			return (int) (SMR_BANK_BUFFERS + at);
		}
		if (is_seized(&leases[at]))
			return SMR_POOL_CLOSED;
	}
	return -1;
}

bool smr_deep_pool_seize(struct smr_deep_pool *deep)
{
	bool all = true;

	for (unsigned i = 0; i < SMR_DEEP_BUFFERS; i++)
		all &= try_lease(&deep->leases[i], SMR_LEASE_SEIZED) ||
		       is_seized(&deep->leases[i]);
	return all;
}

void smr_pool_reclaim(struct smr_pool *pool)
{
	for (unsigned buffer = 0; buffer < smr_pool_buffer_count(pool);
	     buffer++)
		smr_pool_free(pool, buffer);
}
