/* SPDX-License-Identifier: BSD-2-Clause */
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/fd.h"
#include "core/completion.h"
#include "fault.h"
#include "plugin.h"

static struct smr_cqueue queue;
static uint64_t written, taken;

static void setup(void)
{
	plugin_setup();
	cr_assert_eq(smr_cqueue_init(&queue), 0);
	queue.signal.fds[SMR_SLEEPER_INSIDE] =
		SMR_FD_OPEN(eventfd(0, EFD_NONBLOCK));
}

static void teardown(void)
{
	close(queue.signal.fds[SMR_SLEEPER_INSIDE]);
	smr_cqueue_destroy(&queue);
	plugin_teardown();
}

TestSuite(completion, .init = setup, .fini = teardown);

static void append(uint32_t count)
{
	union smr_completion pair[2] = {{.entry.tag = written},
					{.entry.tag = written + 1}};

	smr_cqueue_append(&queue, pair, count);
	if (!queue.overrun)
		written += count;
}

/* As the fast paths do it. */
static void append_quickly(void)
{
	if (smr_cqueue_has_room(&queue))
		smr_cqueue_next(&queue)->entry.tag = written++;
	else
		append(1);
}

static void take(uint64_t most)
{
	for (; most && !smr_cqueue_empty(&queue); most--, queue.head++)
		if (smr_cqueue_first(&queue)->entry.tag != taken++)
			cr_assert_fail("entry %lu is wrong", taken - 1);
}

static bool was_signalled(int fd)
{
	eventfd_t count;

	return !eventfd_read(fd, &count);
}

Test(completion, keeps_order_through_growth_and_wrap_around)
{
	uint64_t seed = 1;

	queue.head = queue.tail = queue.stop = UINT32_MAX - 300;
	for (int step = 0; step < 20000; step++) {
		append_quickly();
		append(random_below(&seed, 3));
		take(random_below(&seed, 4));
	}
	cr_expect_gt(queue.mask, 1000);
	take(UINT64_MAX);
	cr_expect_eq(taken, written);
}

Test(completion, does_not_grow_when_kept_up_with)
{
	size_t allocations = fault_allocation_count();

	for (int step = 0; step < 5000; step++) {
		append_quickly();
		take(1);
	}
	cr_expect_eq(fault_allocation_count(), allocations);
	cr_expect_eq(taken, 5000);
}

Test(completion, without_memory_refuses_work_before_it_overruns)
{
	uint64_t refused_at;

	fault_fail_allocations(0, SIZE_MAX);
	while (smr_cqueue_make_room(&queue))
		append_quickly();
	refused_at = written;
	append(1);
	while (!queue.overrun)
		append(2);
	fault_fail_allocations(0, 0);
	cr_expect_gt(written, refused_at + 16);
	cr_expect(plugin_logged("cannot grow"));
	take(UINT64_MAX);
	cr_expect_eq(taken, written, "half of a pair was appended");
}

Test(completion, a_watched_queue_signals_its_next_entry_once)
{
	append_quickly();
	cr_expect_not(was_signalled(queue.signal.fds[SMR_SLEEPER_INSIDE]));
	smr_signal_arm(&queue.signal, SMR_SLEEPER_INSIDE);
	smr_cqueue_watch(&queue);
	append_quickly();
	cr_expect(was_signalled(queue.signal.fds[SMR_SLEEPER_INSIDE]));
	cr_expect(smr_cqueue_has_room(&queue));
	append(1);
	cr_expect_not(was_signalled(queue.signal.fds[SMR_SLEEPER_INSIDE]));
}

Test(completion, a_counter_signals_and_arming_drops_an_old_signal)
{
	struct smr_counter counter = {.signal = queue.signal};

	smr_signal_arm(&counter.signal, SMR_SLEEPER_INSIDE);
	smr_counter_count(&counter, 0);
	smr_signal_arm(&counter.signal, SMR_SLEEPER_INSIDE);
	cr_expect_not(was_signalled(counter.signal.fds[SMR_SLEEPER_INSIDE]));
	smr_counter_count(&counter, FI_EIO);
	cr_expect(was_signalled(counter.signal.fds[SMR_SLEEPER_INSIDE]));
	cr_expect_eq(atomic_load(&counter.value), 1);
	cr_expect_eq(atomic_load(&counter.errors), 1);
}
