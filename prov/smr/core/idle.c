/* SPDX-License-Identifier: BSD-2-Clause */
#include "core/idle.h"

#include <sched.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/settings.h"
#include "util/compiler.h"

#define POLLS_ALONE 1024
#define POLLS_OVERSUBSCRIBED 2

/* A gap between two looks at the clock that may mean a lost core. */
#define GAP (300 * SMR_USEC)

/* Gaps in a row that preemption must explain. */
#define STRIKES 2

/*
 * Another poller on our core learns that it shares the core only by being
 * preempted. So we keep spinning for this many gaps, or it would never yield in
 * return.
 */
#define NOTIFY_GAPS (2 * STRIKES)
#define NOTIFY_MAX (40 * SMR_MSEC)

/*
 * The core is ours again once nobody has taken up our yields for several time
 * slices. Within one, the scheduler may only be making up for our lost time.
 */
#define LONELY_TIME (25 * SMR_MSEC)
#define YIELDS_PER_LOOK 512

/* Shorter than any time slice, and longer than a hundred pollers' turns. */
#define LONG_YIELD (500 * SMR_USEC)

/* How much longer than such a yield the thread then keeps its core. */
#define ABSTAIN_FACTOR 100
#define ABSTAIN_MAX SMR_SEC

struct sample {
	uint64_t wall;
	uint64_t cpu;
	long preemptions;
	long sleeps;
};

static _Thread_local struct watch {
	struct sample last;
	uint64_t looked;
	uint64_t yields_from; /* 0 unless we are about to yield */
	uint64_t abstains_until;
	unsigned strikes;
	unsigned yields;
	bool oversubscribed;
	bool took_hint;
	bool has_peer_on_core;
} thread_watch;

/* Relaxed throughout: a hint. */
static atomic_bool seems_oversubscribed;

void smr_idle_note_processes(long processes)
{
	static atomic_long cores;

	if (processes <= 2 ||
	    atomic_load_explicit(&seems_oversubscribed, memory_order_relaxed))
		return;
	if (!atomic_load_explicit(&cores, memory_order_relaxed))
		atomic_store_explicit(&cores, sysconf(_SC_NPROCESSORS_ONLN),
				      memory_order_relaxed);
	if (processes > atomic_load_explicit(&cores, memory_order_relaxed))
		atomic_store_explicit(&seems_oversubscribed, true,
				      memory_order_relaxed);
}

void smr_idle_note_peer_on_core(bool is_there)
{
	thread_watch.has_peer_on_core = is_there;
}

/* What has changed since the last sample. */
static struct sample take_sample(struct watch *watch)
{
	struct sample last = watch->last, *now = &watch->last;
	struct timespec cpu;
	struct rusage usage;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &cpu);
	getrusage(RUSAGE_THREAD, &usage);
	*now = (struct sample){smr_now(),
			       (uint64_t) cpu.tv_sec * SMR_SEC + cpu.tv_nsec,
			       usage.ru_nivcsw, usage.ru_nvcsw};
	return (struct sample){now->wall - last.wall, now->cpu - last.cpu,
			       now->preemptions - last.preemptions,
			       now->sleeps - last.sleeps};
}

static bool was_preempted(struct sample change)
{
	return change.preemptions && change.cpu < change.wall - change.wall / 4;
}

/* A gap may as well be the application computing or sleeping. */
static bool lost_the_core(struct watch *watch)
{
	uint64_t now = smr_now(), gap = now - watch->looked;
	struct sample change;

	watch->looked = now;
	if (watch->yields_from)
		return now >= watch->yields_from;
	if (gap < GAP)
		return false;
	change = take_sample(watch);
	if (change.sleeps || !was_preempted(change))
		watch->strikes = 0;
	else if (++watch->strikes >= STRIKES)
		watch->yields_from = now + MIN(NOTIFY_GAPS * gap, NOTIFY_MAX);
	return false;
}

static bool regained_the_core(struct watch *watch)
{
	if (++watch->yields % YIELDS_PER_LOOK ||
	    smr_now() - watch->last.wall < LONELY_TIME)
		return false;
	return !was_preempted(take_sample(watch));
}

/* False if it has kept the core. */
static bool yield_if_worthwhile(struct watch *watch)
{
	uint64_t start, took;

	if (watch->took_hint || watch->has_peer_on_core ||
	    smr_settings.yield == SMR_YIELD_ALWAYS)
		return !sched_yield();
	start = smr_now();
	if (start < watch->abstains_until)
		return false;
	sched_yield();
	took = smr_now() - start;
	if (took >= LONG_YIELD)
		watch->abstains_until =
			start + MIN(ABSTAIN_FACTOR * took, ABSTAIN_MAX);
	return true;
}

unsigned smr_idle_pause(void)
{
	struct watch *watch = &thread_watch;

	if (smr_settings.yield == SMR_YIELD_NEVER)
		return POLLS_ALONE;
	if (!watch->took_hint &&
	    atomic_load_explicit(&seems_oversubscribed, memory_order_relaxed))
		watch->oversubscribed = watch->took_hint = true;
	if (!watch->oversubscribed && smr_settings.yield == SMR_YIELD_AUTO &&
	    !(watch->oversubscribed = lost_the_core(watch)))
		return POLLS_ALONE;
	if (!yield_if_worthwhile(watch))
		return POLLS_ALONE;
	if (regained_the_core(watch)) {
		watch->oversubscribed = false;
		watch->strikes = 0;
		watch->yields_from = 0;
	}
	return POLLS_OVERSUBSCRIBED;
}
