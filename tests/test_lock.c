/* SPDX-License-Identifier: BSD-2-Clause */
#include <pthread.h>
#include <sched.h>

#include "core/lock.h"
#include "plugin.h"
#include "rig.h"

#define LOCKS 4
#define ROUNDS 20000

static struct smr_lock *locks[LOCKS];
static unsigned counts[LOCKS], total;

/* Only a process with an endpoint has the fence that ends a favour. */
static struct rig endpoint;

static void setup(void)
{
	plugin_setup();
	rig_open(&endpoint);
	for (int i = 0; i < LOCKS; i++)
		cr_assert_not_null(locks[i] = smr_lock_create());
}

static void teardown(void)
{
	for (int i = 0; i < LOCKS; i++)
		smr_lock_destroy(locks[i]);
	rig_close(&endpoint);
	plugin_teardown();
}

TestSuite(lock, .init = setup, .fini = teardown);

static bool is_free(struct smr_lock *lock)
{
	struct smr_lock *root = smr_lock_root(lock);

	return !atomic_load(&root[0].locked) && !atomic_load(&root[1].locked);
}

Test(lock, none_means_no_locking)
{
	cr_expect_null(smr_lock(NULL));
	cr_expect_not(smr_lock_is_wanted(NULL));
	smr_lock_merge(locks[0], NULL);
	cr_expect(is_free(locks[0]));
}

Test(lock, locks_all_that_were_merged_and_no_other)
{
	smr_lock_merge(locks[0], locks[1]);
	smr_lock_merge(locks[2], locks[1]);
	smr_lock_merge(locks[0], locks[2]);
	for (int i = 0; i < 3; i++) {
		struct smr_lock *held = smr_lock(locks[i]);

		for (int other = 0; other < LOCKS; other++)
			cr_expect_eq(is_free(locks[other]), other == 3);
		smr_unlock(held);
	}
}

Test(lock, works_after_the_one_it_was_merged_into_is_destroyed)
{
	struct smr_lock *held;

	smr_lock_merge(locks[0], locks[1]);
	smr_lock_merge(locks[2], locks[3]);
	smr_lock_merge(locks[0], locks[2]);
	for (int i = 0; i < 3; i++) {
		smr_lock_destroy(locks[i]);
		locks[i] = NULL;
	}
	held = smr_lock(locks[3]);
	cr_expect_not(is_free(locks[3]));
	smr_unlock(held);
	cr_expect(is_free(locks[3]));
}

static void *lock_once(void *lock)
{
	smr_unlock(smr_lock(lock));
	return NULL;
}

Test(lock, the_holder_sees_that_a_thread_waits)
{
	struct smr_lock *held = smr_lock(locks[0]);
	pthread_t thread;

	cr_expect_not(smr_lock_is_wanted(held));
	cr_assert(!pthread_create(&thread, NULL, lock_once, locks[0]));
	while (!smr_lock_is_wanted(held))
		sched_yield();
	smr_unlock(held);
	pthread_join(thread, NULL);
	cr_expect_not(smr_lock_is_wanted(held));
}

static void *add_one(void *lock)
{
	struct smr_lock *held = smr_lock(lock);

	total++;
	smr_unlock(held);
	return NULL;
}

Test(lock, a_newcomer_waits_for_the_favourite_and_ends_the_favour)
{
	struct smr_lock *lock = locks[0], *held;
	pthread_t thread;

	if (!smr_service_has_fences())
		cr_skip_test("membarrier is refused, so nobody is favoured");
	while (!smr_lock_is_biased_to_me(lock))
		lock_once(lock);
	held = smr_lock(lock);
	cr_assert(!pthread_create(&thread, NULL, add_one, lock));
	while (smr_lock_is_biased_to_me(lock))
		sched_yield();
	for (int i = 0; i < 20; i++)
		sched_yield();
	cr_expect_eq(total, 0);
	smr_unlock(held);
	pthread_join(thread, NULL);
	for (int i = 0; i < ROUNDS; i++)
		add_one(lock);
	cr_expect_eq(total, ROUNDS + 1);
	cr_expect_not(smr_lock_is_biased_to_me(lock));
}

/* Only its own lock is ever locked, yet after the merge it covers the total.
 */
static void *count_and_merge(void *count)
{
	struct smr_lock *own = locks[(unsigned *) count - counts];

	for (int i = 0; i < 2 * ROUNDS; i++) {
		struct smr_lock *held;

		if (i == ROUNDS)
			smr_lock_merge(own, locks[0]);
		held = smr_lock(own);
		++*(unsigned *) count;
		if (i >= ROUNDS)
			total++;
		smr_unlock(held);
	}
	return NULL;
}

Test(lock, excludes_threads_that_merge_while_others_lock)
{
	pthread_t threads[LOCKS];

	for (int i = 0; i < LOCKS; i++)
		cr_assert(!pthread_create(&threads[i], NULL, count_and_merge,
					  &counts[i]));
	for (int i = 0; i < LOCKS; i++) {
		pthread_join(threads[i], NULL);
		cr_expect_eq(counts[i], 2 * ROUNDS);
	}
	cr_expect_eq(total, LOCKS * ROUNDS);
}
