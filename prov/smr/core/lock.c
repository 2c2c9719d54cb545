/* SPDX-License-Identifier: BSD-2-Clause */
#include "core/lock.h"

#include <sched.h>
#include <stdlib.h>

#include "base/service.h"
#include "util/fork_mutex.h"

#define SPINS_BEFORE_YIELD 64

/* A real-time thread's yield lets no holder of a lower priority run. */
#define SPINS_BEFORE_SLEEP (1024 * SPINS_BEFORE_YIELD)
#define SLEEP_US 50

/* Turns in a row that make a thread the bias owner. */
#define BIAS_STREAK 1024

/* Protects the trees of merged locks, and their counts. */
DEFINE_FORK_MUTEX(merge_mutex)

struct smr_lock *smr_lock_create(void)
{
	struct smr_lock *lock = aligned_alloc(
		CACHE_LINE, align_up(2 * sizeof(*lock), CACHE_LINE));

	if (lock) {
		lock[0] = (struct smr_lock){.refs = 1, .members = 1};
		lock[1] = (struct smr_lock){0};
	}
	return lock;
}

static void pause_after(unsigned spins)
{
	if (spins % SPINS_BEFORE_YIELD)
		cpu_relax();
	else if (spins < SPINS_BEFORE_SLEEP)
		sched_yield();
	else
		smr_sleep_us(SLEEP_US);
}

static bool try_lock(struct smr_lock *root)
{
	/* Acquire, from smr_unlock(). The relaxed load spares the line. */
	return !atomic_load_explicit(&root->locked, memory_order_relaxed) &&
	       !atomic_exchange_explicit(&root->locked, true,
					 memory_order_acquire);
}

/* Needs the lock. Relaxed, as the bias owner changes only under it. */
static void revoke_bias(struct smr_lock *root)
{
	if (!atomic_load_explicit(&root->bias_owner, memory_order_relaxed))
		return;
	atomic_store_explicit(&root->bias_owner, NULL, memory_order_relaxed);
	smr_fence_everywhere();
	/* Acquire, from smr_unlock(). */
	for (unsigned spins = 1;
	     atomic_load_explicit(&root[1].locked, memory_order_acquire);
	     spins++)
		pause_after(spins);
}

/* Needs the lock. */
static void count_turn(struct smr_lock *root)
{
	void *me = thread_pointer();

	if (root->streak == BIAS_STREAK) {
		revoke_bias(root);
		return;
	}
	root->streak = root->last_user == me ? root->streak + 1 : 0;
	root->last_user = me;
	/* Relaxed: other threads read it under the lock. */
	if (root->streak == BIAS_STREAK && smr_service_has_fences())
		atomic_store_explicit(&root->bias_owner, me,
				      memory_order_relaxed);
}

void smr_lock_destroy(struct smr_lock *lock)
{
	merge_mutex_lock();
	while (lock && !--lock->refs) {
		/* Relaxed: it changes only under the lock that we hold. */
		struct smr_lock *next = atomic_load_explicit(
			&lock->merged_into, memory_order_relaxed);

		free(lock);
		lock = next;
	}
	merge_mutex_unlock();
}

/* The smaller tree joins the larger, which keeps the way to the root short. */
static bool try_merge(struct smr_lock *a, struct smr_lock *b)
{
	struct smr_lock *larger = a->members >= b->members ? a : b;
	struct smr_lock *smaller = larger == a ? b : a;

	if (a == b)
		return true;
	if (!try_lock(smaller))
		return false;
	revoke_bias(smaller);
	larger->refs++;
	larger->members += smaller->members;
	/* Release, to smr_lock_root(): what the old lock covered. */
	atomic_store_explicit(&smaller->merged_into, larger,
			      memory_order_release);
	return true;
}

void smr_lock_merge(struct smr_lock *a, struct smr_lock *b)
{
	bool merged = !a || !b;

	while (!merged) {
		merge_mutex_lock();
		merged = try_merge(smr_lock_root(a), smr_lock_root(b));
		merge_mutex_unlock();
	}
}

/* Relaxed throughout: the count is a hint. */
static struct smr_lock *wait_for(struct smr_lock *lock)
{
	struct smr_lock *root = lock;

	atomic_fetch_add_explicit(&lock->waiters, 1, memory_order_relaxed);
	for (unsigned spins = 1; !try_lock(root = smr_lock_root(root)); spins++)
		pause_after(spins);
	atomic_fetch_sub_explicit(&lock->waiters, 1, memory_order_relaxed);
	return root;
}

struct smr_lock *smr_lock_slow(struct smr_lock *lock)
{
	if (unlikely(!try_lock(lock)))
		lock = wait_for(lock);
	count_turn(lock);
	return lock;
}
