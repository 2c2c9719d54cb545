/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef SMR_PROTO_GUARD_H
#define SMR_PROTO_GUARD_H

/*
 * The one lock that a thread-safe data call takes. Binding an endpoint to a
 * queue merges their guards, so all that a call touches lies under one lock,
 * while endpoints with queues of their own share none.
 *
 * An atomic exchange would wait for the last message's store to reach the peer.
 * So a thread that has had a guard to itself for a while becomes its favourite,
 * and locks with a plain store to the guard's twin, which lies right after it.
 * The first other thread to come ends that for good, and pays for the fence.
 *
 * NULL stands for no locking.
 */

#include <stdatomic.h>
#include <stdbool.h>

#include "util/compiler.h"

struct smr_guard {
	_Atomic bool locked; /* for good, once merged into another */
	_Atomic unsigned waiters;
	struct smr_guard *_Atomic merged_into;
	void *_Atomic favourite;
	void *last_user;
	unsigned streak; /* turns of that thread; no more after a favour */
	unsigned refs;
	unsigned members;
};

struct smr_guard *smr_guard_create(void);
void smr_guard_destroy(struct smr_guard *guard);

/* From now on, locking either guard locks both. The caller holds neither. */
void smr_guard_merge(struct smr_guard *a, struct smr_guard *b);

struct smr_guard *smr_guard_take(struct smr_guard *guard);

static ALWAYS_INLINE struct smr_guard *smr_guard_root(struct smr_guard *guard)
{
	struct smr_guard *next;

	/* Acquire, from smr_guard_merge(). */
	while ((next = atomic_load_explicit(&guard->merged_into,
					    memory_order_acquire)))
		guard = next;
	return guard;
}

static ALWAYS_INLINE bool smr_guard_favours_me(struct smr_guard *root)
{
	/* Relaxed: the favourite was chosen by this thread, under the lock. */
	return atomic_load_explicit(&root->favourite, memory_order_relaxed) ==
	       thread_pointer();
}

/* Gives what to unlock. */
static ALWAYS_INLINE struct smr_guard *smr_lock(struct smr_guard *guard)
{
	struct smr_guard *twin;

	if (!guard)
		return NULL;
	guard = smr_guard_root(guard);
	if (smr_guard_favours_me(guard)) {
		twin = guard + 1;
		/* Relaxed: end_favour() has the fence between these two. */
		atomic_store_explicit(&twin->locked, true,
				      memory_order_relaxed);
		atomic_signal_fence(memory_order_seq_cst);
		if (likely(smr_guard_favours_me(guard)))
			return twin;
		/* Release, to end_favour(): what we did while favoured. */
		atomic_store_explicit(&twin->locked, false,
				      memory_order_release);
	}
	return smr_guard_take(guard);
}

static ALWAYS_INLINE void smr_unlock(struct smr_guard *held)
{
	/* Release, to try_lock() and end_favour(). */
	if (held)
		atomic_store_explicit(&held->locked, false,
				      memory_order_release);
}

/* Whether a thread that only polls should stand back for a moment. */
static inline bool smr_guard_is_wanted(struct smr_guard *held)
{
	/* Relaxed: a hint. */
	return held &&
	       atomic_load_explicit(&held->waiters, memory_order_relaxed);
}

#endif
