/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The one lock that a thread-safe data call takes. Binding an endpoint to a
 * queue merges their locks, so all that a call touches lies under one lock,
 * while endpoints with queues of their own share none. NULL means no locking.
 *
 * The lock is biased, because an atomic exchange would wait for the last
 * message's store to reach the peer. A thread that has had it to itself for a
 * while becomes the bias owner, and locks with a plain store to a second struct
 * smr_lock right after this one. The first other thread to come revokes the
 * bias for good, and pays for the fence.
 */
#ifndef SMR_CORE_LOCK_H
#define SMR_CORE_LOCK_H

#include <stdatomic.h>
#include <stdbool.h>

#include "util/compiler.h"

struct smr_lock {
	_Atomic bool locked; /* for good, once merged into another */
	_Atomic unsigned waiters;
	struct smr_lock *_Atomic merged_into;
	void *_Atomic bias_owner;
	void *last_user;
	unsigned streak; /* of last_user, up to BIAS_STREAK */
	unsigned refs;
	unsigned members;
};

struct smr_lock *smr_lock_create(void);
void smr_lock_destroy(struct smr_lock *lock);

/* From now on, locking either lock locks both. The caller holds neither. */
void smr_lock_merge(struct smr_lock *a, struct smr_lock *b);

struct smr_lock *smr_lock_slow(struct smr_lock *lock);

static ALWAYS_INLINE struct smr_lock *smr_lock_root(struct smr_lock *lock)
{
	struct smr_lock *next;

	/* Acquire, from smr_lock_merge(). */
	while ((next = atomic_load_explicit(&lock->merged_into,
					    memory_order_acquire)))
		lock = next;
	return lock;
}

static ALWAYS_INLINE bool smr_lock_is_biased_to_me(struct smr_lock *root)
{
	/* Relaxed: the bias owner was chosen by this thread, under the lock. */
	return atomic_load_explicit(&root->bias_owner, memory_order_relaxed) ==
	       thread_pointer();
}

/* Gives what to unlock. */
static ALWAYS_INLINE struct smr_lock *smr_lock(struct smr_lock *lock)
{
	struct smr_lock *bias_held;

	if (!lock)
		return NULL;
	lock = smr_lock_root(lock);
	if (smr_lock_is_biased_to_me(lock)) {
		bias_held = lock + 1;
		/* Relaxed: revoke_bias() has the fence between these two. */
		atomic_store_explicit(&bias_held->locked, true,
				      memory_order_relaxed);
		atomic_signal_fence(memory_order_seq_cst);
		if (likely(smr_lock_is_biased_to_me(lock)))
			return bias_held;
		/* Release, to revoke_bias(): what we did as the owner. */
		atomic_store_explicit(&bias_held->locked, false,
				      memory_order_release);
	}
	return smr_lock_slow(lock);
}

static ALWAYS_INLINE void smr_unlock(struct smr_lock *held)
{
	/* Release, to try_lock() and revoke_bias(). */
	if (held)
		atomic_store_explicit(&held->locked, false,
				      memory_order_release);
}

/* Whether a thread that only polls should stand back for a moment. */
static inline bool smr_lock_is_wanted(struct smr_lock *held)
{
	/* Relaxed: a hint. */
	return held &&
	       atomic_load_explicit(&held->waiters, memory_order_relaxed);
}

#endif
