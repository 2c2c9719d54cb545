/* SPDX-License-Identifier: BSD-2-Clause */
#include "proto/guard.h"

#include <sched.h>
#include <stdlib.h>

#include "util/fork_mutex.h"

#define SPINS_BEFORE_YIELD 64

/* Guards the shape of the trees, and their counts. */
DEFINE_FORK_MUTEX(shape)

struct smr_guard *smr_guard_create(void)
{
	struct smr_guard *guard = aligned_alloc(CACHE_LINE, CACHE_LINE);

	if (guard)
		*guard = (struct smr_guard){.refs = 1, .members = 1};
	return guard;
}

void smr_guard_destroy(struct smr_guard *guard)
{
	shape_lock();
	while (guard && !--guard->refs) {
		/* Relaxed: it changes only under the lock that we hold. */
		struct smr_guard *next = atomic_load_explicit(
			&guard->merged_into, memory_order_relaxed);

		free(guard);
		guard = next;
	}
	shape_unlock();
}

/* The smaller tree joins the larger, which keeps the way to the root short. */
static bool try_merge(struct smr_guard *a, struct smr_guard *b)
{
	struct smr_guard *larger = a->members >= b->members ? a : b;
	struct smr_guard *smaller = larger == a ? b : a;

	if (a == b)
		return true;
	if (!smr_guard_try(smaller))
		return false;
	larger->refs++;
	larger->members += smaller->members;
	/* Release, to smr_guard_root(): what the old lock covered. */
	atomic_store_explicit(&smaller->merged_into, larger,
			      memory_order_release);
	return true;
}

void smr_guard_merge(struct smr_guard *a, struct smr_guard *b)
{
	bool merged = !a || !b;

	while (!merged) {
		shape_lock();
		merged = try_merge(smr_guard_root(a), smr_guard_root(b));
		shape_unlock();
	}
}

/* Relaxed throughout: the count is a hint, and smr_guard_try() acquires. */
struct smr_guard *smr_guard_wait(struct smr_guard *guard)
{
	struct smr_guard *root = guard;

	atomic_fetch_add_explicit(&guard->waiters, 1, memory_order_relaxed);
	for (unsigned spins = 1;; spins++) {
		root = smr_guard_root(root);
		if (!atomic_load_explicit(&root->locked,
					  memory_order_relaxed) &&
		    smr_guard_try(root))
			break;
		if (spins % SPINS_BEFORE_YIELD)
			cpu_relax();
		else
			sched_yield();
	}
	atomic_fetch_sub_explicit(&guard->waiters, 1, memory_order_relaxed);
	return root;
}
