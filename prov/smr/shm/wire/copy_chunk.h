/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The atomic steps on a chunk of a split copy; see shm/method/split.h. The
 * owner of the channel is the receiver.
 */
#ifndef SMR_SHM_WIRE_COPY_CHUNK_H
#define SMR_SHM_WIRE_COPY_CHUNK_H

#include <stdbool.h>

#include "shm/wire/layout.h"

static inline uint32_t smr_chunk_state(struct smr_copy_chunk *chunk)
{
	/* Acquire, from smr_chunk_set(): the offer, or the written bytes. */
	return atomic_load_explicit(&chunk->state, memory_order_acquire);
}

static inline void smr_chunk_set(struct smr_copy_chunk *chunk,
				 enum smr_chunk_state state)
{
	/* Release, to smr_chunk_state() and smr_chunk_claim(). */
	atomic_store_explicit(&chunk->state, state, memory_order_release);
}

/* Moves an offered chunk on: to taken by the sender, to free by the owner. */
static inline bool smr_chunk_claim(struct smr_copy_chunk *chunk,
				   enum smr_chunk_state state)
{
	uint32_t offered = SMR_CHUNK_OFFERED;

	/* Acquires from smr_chunk_set(), and releases a lifted veto. */
	return smr_chunk_state(chunk) == SMR_CHUNK_OFFERED &&
	       atomic_compare_exchange_strong_explicit(
		       &chunk->state, &offered, state, memory_order_acq_rel,
		       memory_order_relaxed);
}

#endif
