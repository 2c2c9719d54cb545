/* SPDX-License-Identifier: BSD-2-Clause */
/* Senders that outrun their receiver: memory, order and the work of a poll. */
#include <errno.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "harness/harness.h"
#include "harness/observe.h"
#include "harness/sandbox.h"

#define RECEIVER 0
#define CAPS (FI_TAGGED | FI_DIRECTED_RECV)
#define MIB ((size_t) 1 << 20)
#define LIMIT_WARNING "FI_SMR_UNEXPECTED_LIMIT"
#define BATCH 256

/* Message n of any sender is the slice of this that starts at word n. */
#define SLICES 4096
static uint64_t pattern[SLICES + FT_LONG / sizeof(uint64_t) + 1];

/* In ft_scratch(). Sequentially consistent, between all ranks. */
struct flood {
	atomic_bool over;
	atomic_size_t sent[64];
};

static struct flood *flood(void)
{
	return ft_scratch();
}

static bool is_over(void)
{
	return atomic_load_explicit(&flood()->over, memory_order_seq_cst);
}

static size_t sent_by(int rank)
{
	return atomic_load_explicit(&flood()->sent[rank], memory_order_seq_cst);
}

/* The case's argument, or every size in turn if that is negative. */
static size_t size_of(size_t number)
{
	return ft_arg < 0 ? ft_sizes[number % FT_SIZES] : (size_t) ft_arg;
}

static ssize_t try_numbered(struct ft_ep *ep, size_t number)
{
	return ft_try_send(ep, FT_OP(pattern + number % SLICES, size_of(number),
				     RECEIVER, .tag = number));
}

static struct ft_ep *join(void)
{
	ft_drop_root();
	ft_keep_warnings();
	ft_fill(pattern, sizeof(pattern), 1);
	return ft_meet(ft_join(.caps = CAPS));
}

/* Sends for as long as the receiver lets it. */
static void send_flood(struct ft_ep *ep)
{
	size_t sent = 0, done = 0;
	struct ft_done completion;

	while (!is_over()) {
		ssize_t ret = try_numbered(ep, sent);

		if (ret) {
			FT_RETURNS(ret, -FI_EAGAIN);
			ft_progress();
		} else {
			atomic_store_explicit(&flood()->sent[ft_rank], ++sent,
					      memory_order_seq_cst);
		}
		for (; ft_poll(&ep->tx, &completion); done++)
			FT_EQ(completion.err, 0);
	}
	ft_barrier();
	ft_drain(&ep->tx, sent - done);
	FT_POST(try_numbered(ep, sent));
	ft_drain(&ep->tx, 1);
}

static size_t sent_by_all(void)
{
	size_t sum = 0;

	for (int rank = 1; rank < ft_ranks; rank++)
		sum += sent_by(rank);
	return sum;
}

/* Polls, with no receive posted, until the limit has stopped the senders. */
static void await_standstill(void)
{
	size_t before;

	do {
		double until = ft_now_ms() + 50;

		before = sent_by_all();
		while (ft_now_ms() < until)
			ft_progress();
	} while (sent_by_all() != before || !ft_warnings(LIMIT_WARNING));
}

/* Any tag will do, so the order of arrival decides. */
static void receive_in_order(struct ft_ep *ep, int from, size_t count)
{
	static char buf[FT_LONG];

	for (size_t number = 0; number < count; number++) {
		struct ft_done done;

		ft_recv(ep, buf, sizeof(buf), from, .ignore = ~0ULL);
		done = ft_await(&ep->rx, buf);
		FT_EQ(done.tag, number);
		FT_EQ(done.len, size_of(number));
		FT_CHECK(!memcmp(buf, pattern + number % SLICES, done.len));
	}
}

static size_t limit_kib(void)
{
	const char *mib = getenv("FI_SMR_UNEXPECTED_LIMIT");

	return 1024 * (mib ? strtoul(mib, NULL, 10) : 256);
}

/* The allocator's overhead, and what was in the queues or on the network. */
static size_t slack_kib(void)
{
	size_t remote_senders = ft_ranks - (ft_ranks + ft_hosts - 1) / ft_hosts;

	return limit_kib() / 8 + 2048 + remote_senders * 512;
}

static void late_receiver(void)
{
	struct ft_ep *ep = join();
	long growth = -ft_status_kib("RssAnon:");

	if (ft_rank != RECEIVER) {
		send_flood(ep);
		return;
	}
	await_standstill();
	growth += ft_status_kib("RssAnon:");
	printf("  %zu messages took %ld KiB of %zu\n", sent_by_all(), growth,
	       limit_kib());
	FT_CHECK(FT_SANITIZED || (size_t) growth <= limit_kib() + slack_kib());
	atomic_store_explicit(&flood()->over, true, memory_order_seq_cst);
	ft_barrier();
	for (int rank = 1; rank < ft_ranks; rank++)
		receive_in_order(ep, rank, sent_by(rank) + 1);
	FT_EQ(ft_warnings(""), 1);
}

/* A flood must not keep out the message that the receiver is waiting for. */
static void bystander(void)
{
	struct ft_ep *ep = join();

	if (ft_rank == 1) {
		send_flood(ep);
		return;
	}
	if (ft_rank == RECEIVER) {
		await_standstill();
		ft_tell(2, NULL, 0);
	} else {
		ft_hear(RECEIVER, NULL, 0);
	}
	FT_EACH_SIZE(len) {
		if (ft_rank == RECEIVER)
			ft_recv_checked(ep, 2, len, len);
		else
			ft_send_checked(ep, RECEIVER, len, len);
	}
	atomic_store_explicit(&flood()->over, true, memory_order_seq_cst);
	ft_barrier();
	if (ft_rank == RECEIVER)
		receive_in_order(ep, 1, sent_by(1) + 1);
}

/* More sends than a transmit queue holds, so the receiver has to buffer. */
static void reverse_order(void)
{
	const size_t count = 5000;
	struct ft_ep *ep;
	char *buf = ft_alloc(ft_arg);

	ft_refuse_cma(EPERM);
	ep = join();
	for (size_t number = 0; ft_rank && number < count; number++)
		FT_POST(try_numbered(ep, number));
	if (ft_rank)
		ft_drain(&ep->tx, count);
	ft_barrier();
	for (size_t number = count; !ft_rank && number--;) {
		ft_recv(ep, buf, ft_arg, 1, .tag = number);
		ft_expect(&ep->rx, .context = buf, .len = ft_arg);
		FT_CHECK(!memcmp(buf, pattern + number % SLICES, ft_arg));
	}
}

/* The queue is full to begin with, and the sender keeps it so if it can. */
static void poll_is_bounded(void)
{
	static struct fi_cq_tagged_entry entries[20000];
	struct ft_ep *ep = join();
	size_t count = 0;

	while (ft_rank && !fi_tinject(ep->fid, NULL, 0, RECEIVER, 0))
		count++;
	for (size_t i = 0; !ft_rank && i < FT_COUNT(entries); i++)
		ft_recv(ep, NULL, 0, 1);
	FT_CHECK(!ft_rank || count > BATCH);
	ft_barrier_idle();
	for (; ft_rank && count < FT_COUNT(entries); count++)
		FT_POST(fi_tinject(ep->fid, NULL, 0, RECEIVER, 0));
	while (count < FT_COUNT(entries)) {
		ssize_t got =
			fi_cq_read(ep->rx.fid, entries, FT_COUNT(entries));

		FT_CHECK(got == -FI_EAGAIN || (got > 0 && got <= BATCH));
		count += got > 0 ? got : 0;
	}
}

static void long_payload_takes_many_polls(void)
{
	const size_t len = 32 * MIB;
	struct ft_ep *ep = join();
	char *buf = ft_rank ? ft_payload(len, 1) : ft_alloc(len);
	struct ft_done done;
	size_t polls = 0;

	if (ft_rank) {
		ft_barrier_idle();
		ft_send(ep, buf, len, RECEIVER);
		ft_await(&ep->tx, buf);
		return;
	}
	ft_recv(ep, buf, len, 1);
	ft_barrier_idle();
	while (buf[0] == buf[1] && buf[1] == buf[2])
		ft_progress();
	while (!ft_poll(&ep->rx, &done))
		polls++;
	FT_EQ(done.err, 0);
	ft_verify(buf, len, 1);
	FT_CHECK(polls >= len / (4 * MIB));
}

#define LIMIT(mib) .env = "FI_SMR_UNEXPECTED_LIMIT=" #mib "M"

static const struct ft_case cases[] = {
	{"default_limit", late_receiver, .timeout_s = 120, .arg = 4096},
	{"empty_messages", late_receiver, LIMIT(16), .arg = 0},
	{"small_messages", late_receiver, LIMIT(16), .arg = 65},
	{"medium_messages", late_receiver, LIMIT(16), .arg = 513},
	{"long_messages", late_receiver, ft_cma_on_off, LIMIT(4), .arg = 5000},
	{"mixed_sizes", late_receiver, ft_cma_on_off, LIMIT(4), .arg = -1},
	{"limit_of_zero", late_receiver, LIMIT(0), .arg = -1},
	{"many_senders", late_receiver, LIMIT(4), .ranks = 33, .arg = 1000},
	{FT_CASE(bystander), LIMIT(1), .ranks = 3, .arg = 200},
	{FT_CASE(reverse_order), .arg = 4097},
	{FT_CASE(poll_is_bounded)},
	{FT_CASE(long_payload_takes_many_polls), ft_cma_on_off},
};

FT_MAIN(cases)
