/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef SMR_PROTO_GUARD_H
#define SMR_PROTO_GUARD_H

/*
 * The one lock that a thread-safe data call takes. Binding an endpoint to a
 * queue merges their guards, so all that a call touches lies under one lock,
 * while endpoints with queues of their own share none.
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
	unsigned refs;
	unsigned members;
};

struct smr_guard *smr_guard_create(void);
void smr_guard_destroy(struct smr_guard *guard);

/* From now on, locking either guard locks both. The caller holds neither. */
void smr_guard_merge(struct smr_guard *a, struct smr_guard *b);

struct smr_guard *smr_guard_wait(struct smr_guard *guard);

static ALWAYS_INLINE struct smr_guard *smr_guard_root(struct smr_guard *guard)
{
	struct smr_guard *next;

	/* Acquire, from smr_guard_merge(). */
	while ((next = atomic_load_explicit(&guard->merged_into,
					    memory_order_acquire)))
		guard = next;
	return guard;
}

static ALWAYS_INLINE bool smr_guard_try(struct smr_guard *root)
{
	/* Acquire, from smr_unlock(). */
	return !atomic_exchange_explicit(&root->locked, true,
					 memory_order_acquire);
}

/* Gives what to unlock. */
static ALWAYS_INLINE struct smr_guard *smr_lock(struct smr_guard *guard)
{
	if (!guard)
		return NULL;
	guard = smr_guard_root(guard);
	return likely(smr_guard_try(guard)) ? guard : smr_guard_wait(guard);
}

static ALWAYS_INLINE void smr_unlock(struct smr_guard *held)
{
	/* Release, to smr_guard_try(). */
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
