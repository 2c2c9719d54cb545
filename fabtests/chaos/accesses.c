/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Each seat has a window and some counters to itself in every other. It reads
 * back whatever it writes, and knows what each fetch must give.
 */
#include <stdlib.h>

#include "worker.h"

#define WINDOWS_KEY 1
#define COUNTERS_KEY 2
#define COUNTERS 48

struct window_user {
	struct task task;
	void *buf;
	size_t len;
	uint64_t seed;
	bool written;
	unsigned written_to; /* the peer's incarnation before the write */
};

struct counter_user {
	struct task task;
	uint64_t results[COUNTERS];
	uint64_t expected;
	bool knows;
	unsigned learnt_from; /* the peer's incarnation before the last fetch */
};

static char windows[GENERATIONS * SEATS][LONGEST];
static uint64_t counters[GENERATIONS * SEATS][COUNTERS];
static struct window_user window_users[SEATS];
static struct counter_user counter_users[SEATS];

/* Across hosts, a predecessor's last access may still be on its way. */
static uint64_t own_index(void)
{
	return self.seat +
	       (across_hosts() ? self.incarnation % GENERATIONS * SEATS : 0);
}

void accesses_prepare(void)
{
	ft_register(self.ep, windows, sizeof(windows), FT_REMOTE, WINDOWS_KEY);
	ft_register(self.ep, counters, sizeof(counters), FT_REMOTE,
		    COUNTERS_KEY);
}

static void count_success(const struct task *task)
{
	ADD(ledger->tallies[ACCESSES], 1);
	ADD(ledger->accesses[self.seat][task->peer], 1);
}

static bool is_zero(const char *buf, size_t len)
{
	while (len && !buf[len - 1])
		len--;
	return !len;
}

/* A new incarnation's window is empty; half of a write is never right. */
static void window_done(struct task *task, const struct ft_done *done)
{
	struct window_user *user = (struct window_user *) task;

	FT_CHECK(done->flags & (user->written ? FI_READ : FI_WRITE));
	if (user->written && !done->err &&
	    (incarnation_of(task->peer) == user->written_to ||
	     !is_zero(user->buf, user->len)))
		ft_verify(user->buf, user->len, user->seed);
	user->written = !user->written && !done->err;
	user->written_to = task->incarnation;
	if (!done->err)
		count_success(task);
	free(user->buf);
}

bool access_memory(int peer)
{
	struct window_user *user = &window_users[peer];
	struct ft_op op = {.context = user,
			   .addr = own_index() * LONGEST,
			   .key = WINDOWS_KEY};

	if (user->task.pending)
		return false;
	if (!user->written) {
		user->len = pick(4) ? pick_length() : pick(LONGEST / 8);
		user->seed = ft_random(&self.random);
		op.flags = FI_DELIVERY_COMPLETE;
	}
	op.len = user->len;
	op.buf = user->buf = malloc(user->len + 1);
	FT_CHECK(op.buf);
	ft_fill(op.buf, op.len, user->seed + user->written);
	user->task.done = window_done;
	transmit_begin(&user->task, peer);
	op.peer = self.addrs[peer];
	if (transmit_end(
		    &user->task,
		    (user->written ? ft_try_read : ft_try_write)(self.ep, &op)))
		return true;
	free(op.buf);
	return false;
}

/* One result fits in a response; more need a reply of their own. */
static size_t counters_in_use(int peer)
{
	return (self.seat + peer) % 2 ? COUNTERS : 1;
}

static void counters_done(struct task *task, const struct ft_done *done)
{
	struct counter_user *user = (struct counter_user *) task;
	uint64_t found = user->results[0];

	FT_CHECK(done->flags & FI_ATOMIC);
	if (done->err) {
		user->knows = false;
		return;
	}
	for (size_t i = 1; i < counters_in_use(task->peer); i++)
		FT_EQ(user->results[i], found);
	if (user->knows &&
	    (found || incarnation_of(task->peer) == user->learnt_from))
		FT_EQ(found, user->expected);
	user->knows = true;
	user->expected = found + 1;
	user->learnt_from = task->incarnation;
	count_success(task);
}

bool access_counters(int peer)
{
	static uint64_t ones[COUNTERS];
	struct counter_user *user = &counter_users[peer];

	if (user->task.pending)
		return false;
	for (int i = 0; i < COUNTERS; i++) {
		ones[i] = 1;
		user->results[i] = UINT64_MAX - i;
	}
	user->task.done = counters_done;
	transmit_begin(&user->task, peer);
	return transmit_end(
		&user->task,
		fi_fetch_atomic(self.ep->fid, ones, counters_in_use(peer), NULL,
				user->results, NULL, self.addrs[peer],
				own_index() * sizeof(counters[0]), COUNTERS_KEY,
				FI_UINT64, FI_SUM, user));
}
