/* SPDX-License-Identifier: BSD-2-Clause */
#include "proto/guard.h"

#include <sched.h>
#include <stdlib.h>

#include "peer/service.h"
#include "util/fork_mutex.h"

#define SPINS_BEFORE_YIELD 64

/* A real-time thread's yield lets no holder of a lower priority run. */
#define SPINS_BEFORE_SLEEP (1024 * SPINS_BEFORE_YIELD)
#define SLEEP_US 50

/* Turns in a row that make a thread the favourite. */
#define FAVOUR_STREAK 1024

/* Guards the shape of the trees, and their counts. */
DEFINE_FORK_MUTEX(shape)

struct smr_guard *smr_guard_create(void)
{
	struct smr_guard *guard = aligned_alloc(
		CACHE_LINE, align_up(2 * sizeof(*guard), CACHE_LINE));

	if (guard) {
		guard[0] = (struct smr_guard){.refs = 1, .members = 1};
		guard[1] = (struct smr_guard){0};
	}
	return guard;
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

static bool try_lock(struct smr_guard *root)
{
	/* Acquire, from smr_unlock(). The relaxed load spares the line. */
	return !atomic_load_explicit(&root->locked, memory_order_relaxed) &&
	       !atomic_exchange_explicit(&root->locked, true,
					 memory_order_acquire);
}

/* Needs the lock. Relaxed, as the favourite changes only under it. */
static void end_favour(struct smr_guard *root)
{
	if (!atomic_load_explicit(&root->favourite, memory_order_relaxed))
		return;
	atomic_store_explicit(&root->favourite, NULL, memory_order_relaxed);
	smr_fence_everywhere();
	/* Acquire, from smr_unlock(). */
	for (unsigned spins = 1;
	     atomic_load_explicit(&root[1].locked, memory_order_acquire);
	     spins++)
		pause_after(spins);
}

/* Needs the lock. */
static void count_turn(struct smr_guard *root)
{
	void *me = thread_pointer();

	if (root->streak == FAVOUR_STREAK) {
		end_favour(root);
		return;
	}
	root->streak = root->last_user == me ? root->streak + 1 : 0;
	root->last_user = me;
	/* Relaxed: other threads read it under the lock. */
	if (root->streak == FAVOUR_STREAK && smr_service_has_fences())
		atomic_store_explicit(&root->favourite, me,
				      memory_order_relaxed);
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
	if (!try_lock(smaller))
		return false;
	end_favour(smaller);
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

/* Relaxed throughout: the count is a hint. */
static struct smr_guard *wait_for(struct smr_guard *guard)
{
	struct smr_guard *root = guard;

	atomic_fetch_add_explicit(&guard->waiters, 1, memory_order_relaxed);
	for (unsigned spins = 1; !try_lock(root = smr_guard_root(root));
	     spins++)
		pause_after(spins);
	atomic_fetch_sub_explicit(&guard->waiters, 1, memory_order_relaxed);
	return root;
}

struct smr_guard *smr_guard_take(struct smr_guard *guard)
{
	if (unlikely(!try_lock(guard)))
		guard = wait_for(guard);
	count_turn(guard);
	return guard;
}
