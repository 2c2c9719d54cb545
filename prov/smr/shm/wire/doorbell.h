/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The doorbell: how a region's owner learns of traffic on channels that it does
 * not poll, and how it sleeps without missing any. A channel is POLLED or not,
 * by its rx flags; the owner is asleep while its sleep word is not 0.
 *
 *	sender                       owner, to sleep
 *	publish                      set the sleep word, clear POLLED
 *	read the rx flags            fence itself and all senders
 *	not POLLED: ring the bell    look at the bells and the queues
 *	sleep word set: wake ----->  sleep on the wake-up socket
 *
 * Invariant: either the owner's last look finds the traffic, or the sender
 * finds POLLED clear and the sleep word set. A sender needs no fence between
 * its first two steps, since the owner's membarrier() supplies one; where that
 * call is refused, the owner sets SMR_RX_FLAG_FENCE.
 */
#ifndef SMR_SHM_WIRE_DOORBELL_H
#define SMR_SHM_WIRE_DOORBELL_H

#include <stdbool.h>

#include "shm/wire/layout.h"

/* Rung by the owner's own threads: a tick, a new link or a trigger. */
#define SMR_BELL_ATTENTION (UINT64_C(1) << SMR_BELL_WORDS)

static inline uint32_t smr_rx_flags_load(struct smr_channel *channel)
{
	/* Acquire, from smr_rx_flags_store(): the owner's earlier work. */
	return atomic_load_explicit(&channel->rx_flags, memory_order_acquire);
}

static inline void smr_rx_flags_store(struct smr_channel *channel,
				      uint32_t rx_flags)
{
	/* Release, to smr_rx_flags_load(). */
	atomic_store_explicit(&channel->rx_flags, rx_flags,
			      memory_order_release);
}

/* After publishing: whether the owner surely needs no doorbell. */
static inline bool smr_rx_flags_are_polled(struct smr_channel *channel)
{
	/* Keeps the compiler's order; membarrier() keeps the processor's. */
	atomic_signal_fence(memory_order_seq_cst);
	return smr_rx_flags_load(channel) == SMR_RX_FLAG_POLLED;
}

/* The full test, for when smr_rx_flags_are_polled() said no. */
static inline bool smr_rx_flags_want_bell(struct smr_channel *channel)
{
	uint32_t rx_flags = smr_rx_flags_load(channel);

	/* Decide from this one load: FENCE may be set just after it. */
	if (!(rx_flags & SMR_RX_FLAG_FENCE))
		return !(rx_flags & SMR_RX_FLAG_POLLED);
	/* With the owner's fence after it clears the rx flags. */
	full_fence();
	return !(smr_rx_flags_load(channel) & SMR_RX_FLAG_POLLED);
}

/* Gives the sleep word: if it is not 0, the owner must be woken. */
static inline uint32_t smr_bell_ring_summary(struct smr_header *header,
					     uint64_t bit)
{
	/* Both sequentially consistent, with the fence of a sleeper. */
	atomic_fetch_or_explicit(&header->summary, bit, memory_order_seq_cst);
	return atomic_load_explicit(&header->sleep, memory_order_seq_cst);
}

/* Channels SMR_BELL_BITS apart share a bell. */
static inline uint32_t smr_bell_ring(struct smr_header *header,
				     uint32_t channel)
{
	uint32_t word = channel % SMR_BELL_BITS / 64;

	/* Release, to smr_bell_take(): what we published. */
	atomic_fetch_or_explicit(&header->bells[word],
				 UINT64_C(1) << channel % 64,
				 memory_order_release);
	return smr_bell_ring_summary(header, UINT64_C(1) << word);
}

static inline bool smr_bell_rang(struct smr_header *header)
{
	/* Relaxed: a hint for smr_bell_take(). */
	return atomic_load_explicit(&header->summary, memory_order_relaxed);
}

/* Takes the summary, or one of the words that it names. */
static inline uint64_t smr_bell_take(_Atomic uint64_t *word)
{
	/* Acquire, from smr_bell_ring(). */
	return atomic_exchange_explicit(word, 0, memory_order_acquire);
}

static inline void smr_sleep_begin(struct smr_header *header, uint32_t sleep)
{
	/* Release, to smr_bell_ring_summary(): old wake-ups are drained. */
	atomic_store_explicit(&header->sleep, sleep, memory_order_release);
}

static inline uint32_t smr_sleep_current(struct smr_header *header)
{
	/* Acquire, from smr_sleep_begin() and smr_sleep_end(). */
	return atomic_load_explicit(&header->sleep, memory_order_acquire);
}

/*
 * Spares later senders the system call. It comes after the wake-up, so that a
 * waker stopped half way keeps nobody else from waking the owner.
 */
static inline void smr_sleep_end(struct smr_header *header, uint32_t sleep)
{
	/* Release, to smr_sleep_current(): the wake-up is on its way. */
	atomic_compare_exchange_strong_explicit(&header->sleep, &sleep, 0,
						memory_order_release,
						memory_order_relaxed);
}

#endif
