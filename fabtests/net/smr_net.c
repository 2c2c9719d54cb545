/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Traffic between two hosts, over tcp and over the strict provider. Even ranks
 * are on one host and odd ranks on the other.
 */
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "harness/harness.h"
#include "harness/observe.h"
#include "harness/sandbox.h"

#define RANKS 4
#define KEY 7
#define ADDITIONS 300
#define STREAM 48
#define THREADS 3
#define FLOOD_MESSAGES 6000
#define FLOOD_SIZE 4000

static const struct ft_variant carriers[] = {
	{"tcp", ""},
	{"strict", "FI_SMR_NETWORK=strict"},
	{0},
};

/* A receive for any source takes local and remote messages alike. */
static void exchange(struct ft_ep *ep, size_t len)
{
	void *out = ft_payload(len, ft_rank), *in[RANKS];

	for (int i = 0; i < RANKS; i++) {
		ft_send(ep, out, len, .peer = i, .tag = len);
		ft_recv(ep, in[i] = ft_alloc(len), len, FI_ADDR_UNSPEC,
			.tag = len);
	}
	for (int i = 0; i < RANKS; i++) {
		struct ft_done done =
			ft_expect(&ep->rx, .context = in[i], .len = len);

		ft_verify(in[i], len, done.source);
		ft_free(in[i]);
	}
	ft_drain(&ep->tx, RANKS);
	ft_free(out);
}

static void both_paths(void)
{
	char report[128];
	struct ft_ep *ep;

	snprintf(report, sizeof(report), "%s/%d", ft_shared_dir(), ft_rank);
	setenv("FI_SMR_REPORT_FILE", report, 1);
	ep = ft_join(.caps = FI_TAGGED | FI_SOURCE | FI_LOCAL_COMM |
			     FI_REMOTE_COMM);
	FT_CHECK(ep->info->caps & FI_REMOTE_COMM);
	FT_EACH_SIZE(len)
		exchange(ep, len);
	ft_barrier();
	ft_close(ep);
	FT_EQ(ft_read_number(report, "sent network "), 2 * FT_SIZES);
	FT_CHECK(ft_read_number(report, "sent inline ") <= 2L * FT_SIZES);
	FT_EQ(ft_read_number(report, "carrier "), 0);
}

/* Their headers share messages of the carrier, between short ones that do not.
 */
static void long_stream(void)
{
	struct ft_ep *ep = ft_join(0);
	size_t lens[STREAM];
	void *bufs[STREAM];

	for (int i = 0; i < STREAM; i++) {
		lens[i] = i % 16 == 15 ? 3 : 70000 + i;
		bufs[i] = ft_rank ? ft_payload(lens[i], i) : ft_alloc(lens[i]);
		if (ft_rank)
			ft_send(ep, bufs[i], lens[i], 0);
		else
			ft_recv(ep, bufs[i], lens[i]);
	}
	for (int i = 0; i < STREAM; i++) {
		ft_await(ft_rank ? &ep->tx : &ep->rx, bufs[i]);
		ft_verify(bufs[i], lens[i], i);
	}
}

static void datagrams(void)
{
	struct ft_ep *ep = ft_join(.type = FI_EP_DGRAM);

	FT_CHECK(ep->info->caps & FI_REMOTE_COMM);
	ft_meet(ep);
}

static void write_and_read(struct ft_ep *ep, size_t len)
{
	void *out = ft_payload(len, len), *in = ft_alloc(len);
	struct iovec iov[4];
	uint64_t random = len;

	ft_split(iov, 4, out, len, &random);
	ft_write(ep, out, len, .peer = 1, .iov = iov, .iov_count = 4,
		 .key = KEY);
	ft_await(&ep->tx, out);
	ft_split(iov, 4, in, len, &random);
	ft_read(ep, in, len, .peer = 1, .iov = iov, .iov_count = 4, .key = KEY);
	ft_await(&ep->tx, in);
	ft_verify(in, len, len);
	ft_read(ep, in, len, .peer = 1, .key = KEY + 1);
	ft_await_error(&ep->tx, in, FI_EKEYREJECTED);
	ft_free(out);
	ft_free(in);
}

static void rma(void)
{
	size_t most = ft_sizes[FT_SIZES - 1];
	struct ft_ep *ep = ft_join(.caps = FI_RMA);

	ft_register(ep, ft_alloc(most), most, FT_REMOTE, KEY);
	ft_barrier();
	if (!ft_rank) {
		FT_EACH_SIZE(len)
			write_and_read(ep, len);
	}
}

/* Each value is fetched once if the fetched values add up to this sum. */
static void one_word(void)
{
	static uint64_t word;
	struct ft_ep *ep = ft_join(.caps = FI_ATOMIC);
	uint64_t one = 1, old, sum = 0, sums[RANKS];
	uint64_t total = (uint64_t) ft_ranks * ADDITIONS;

	ft_register(ep, &word, sizeof(word), FT_REMOTE, KEY);
	ft_barrier();
	for (int i = 0; i < ADDITIONS; i++) {
		FT_POST(fi_fetch_atomic(ep->fid, &one, 1, NULL, &old, NULL, 0,
					0, KEY, FI_UINT64, FI_SUM, &old));
		ft_await(&ep->tx, &old);
		sum += old;
	}
	ft_barrier();
	ft_allgather(&sum, sums, sizeof(sum));
	FT_EQ(sums[0] + sums[1] + sums[2] + sums[3], total * (total - 1) / 2);
	FT_EQ(word, ft_rank ? 0 : total);
}

/* Threads take each other's completions, so a flag tells each of its own. */
static void sleep_until(struct fid_cq *cq, _Atomic bool *flag)
{
	struct fi_cq_tagged_entry entry;

	/* Both sequentially consistent, with each other. */
	while (!atomic_load_explicit(flag, memory_order_seq_cst))
		if (fi_cq_sread(cq, &entry, 1, NULL, 5) == 1)
			atomic_store_explicit((_Atomic bool *) entry.op_context,
					      true, memory_order_seq_cst);
}

static struct ft_ep *shared_ep;

static void *converse(void *arg)
{
	uint64_t tag = (uintptr_t) arg;
	struct ft_ep *ep = shared_ep;

	FT_EACH_SIZE(len) {
		char *out = malloc(len + 1), *in = malloc(len + 1);
		_Atomic bool sent = false, received = false;

		ft_fill(out, len, tag);
		ft_recv(ep, in, len, .tag = tag, .context = &received);
		ft_send(ep, out, len, !ft_rank, .tag = tag, .context = &sent);
		sleep_until(ep->rx.fid, &received);
		sleep_until(ep->tx.fid, &sent);
		ft_verify(in, len, tag);
		free(out);
		free(in);
	}
	return NULL;
}

static void threads(void)
{
	pthread_t ids[THREADS];

	shared_ep = ft_meet(ft_join(.wait = FI_WAIT_UNSPEC));
	for (uintptr_t i = 0; i < THREADS; i++)
		FT_OK(pthread_create(&ids[i], NULL, converse, (void *) i));
	for (int i = 0; i < THREADS; i++)
		FT_OK(pthread_join(ids[i], NULL));
}

static void sleep_on_descriptor(struct ft_ep *ep)
{
	struct fid *cq = &ep->rx.fid->fid;
	struct pollfd wait = {.events = POLLIN};
	struct ft_done done;

	FT_OK(fi_control(cq, FI_GETWAIT, &wait.fd));
	while (!ft_poll(&ep->rx, &done))
		if (!fi_trywait(ep->fabric, &cq, 1))
			FT_EQ(poll(&wait, 1, -1), 1);
	FT_EQ(done.err, 0);
}

/* The sleeper has no timeout, and has never heard of the sender at first. */
static void sleeping(void)
{
	struct ft_ep *ep = ft_join(.wait = FI_WAIT_FD);
	void *buf = ft_alloc(FT_LONG);
	struct fi_cq_tagged_entry entry;

	for (int round = 0; round < 4; round++) {
		size_t len = round % 2 ? FT_LONG : 8;

		if (ft_rank) {
			ft_sleep_ms(10);
			ft_send_checked(ep, 0, len, round);
			continue;
		}
		ft_recv(ep, buf, len, .tag = round);
		if (round < 2)
			sleep_on_descriptor(ep);
		else
			FT_EQ(fi_cq_sread(ep->rx.fid, &entry, 1, NULL, -1), 1);
	}
}

/* Returns how many messages went before the receiver stopped taking them. */
static int inject_until_refused(struct ft_ep *ep, void *buf, int first)
{
	double refused_since = ft_now_ms();
	int sent = first;

	while (sent < FLOOD_MESSAGES &&
	       (first || !sent || ft_now_ms() < refused_since + 100)) {
		ft_fill(buf, FLOOD_SIZE, sent);
		if (fi_tinject(ep->fid, buf, FLOOD_SIZE, 0, 1)) {
			ft_progress();
			continue;
		}
		sent++;
		refused_since = ft_now_ms();
	}
	return sent;
}

/* Rank 1 floods rank 0, whose limit is 1 MiB. Rank 3 must still get through. */
static void flood(void)
{
	struct ft_ep *ep = ft_join(0);
	void *buf = ft_alloc(FLOOD_SIZE);
	int sent = ft_rank == 1 ? inject_until_refused(ep, buf, 0) : 0;

	FT_CHECK(sent * FLOOD_SIZE < 2 << 20);
	ft_barrier();
	if (ft_rank == 3)
		ft_send_checked(ep, 0, 1000, 2);
	ft_barrier();
	if (ft_rank == 1)
		inject_until_refused(ep, buf, sent);
	if (ft_rank)
		return;
	ft_recv_checked(ep, FI_ADDR_UNSPEC, 1000, 2);
	for (int i = 0; i < FLOOD_MESSAGES; i++) {
		ft_recv(ep, buf, FLOOD_SIZE, .tag = 1);
		ft_await(&ep->rx, buf);
		ft_verify(buf, FLOOD_SIZE, i);
	}
}

/* MPICH has no barrier before it closes. */
static void close_at_once(void)
{
	struct ft_ep *ep = ft_meet(ft_join(0));

	for (int i = 0; i < 100 && ft_rank; i++)
		ft_send_checked(ep, 0, 4000, i);
	if (ft_rank)
		ft_close(ep);
	ft_barrier_idle();
	for (int i = 0; i < 100 && !ft_rank; i++)
		ft_recv_checked(ep, FI_ADDR_UNSPEC, 4000, i);
}

/* The error entry holds an address that can be inserted and answered. */
static void unknown_sender(void)
{
	struct ft_ep *ep = ft_open(.caps = FI_TAGGED | FI_SOURCE_ERR);
	char names[2][FT_NAME_SIZE], byte;
	struct ft_done done;

	ft_allgather(ep->name, names, FT_NAME_SIZE);
	if (ft_rank) {
		ft_send_checked(ep, ft_insert(ep, names[0]), 1, 1);
		ft_recv_checked(ep, FI_ADDR_UNSPEC, FT_LONG, 2);
		return;
	}
	ft_recv(ep, &byte, 1, FI_ADDR_UNSPEC, .tag = 1);
	done = ft_await_error(&ep->rx, &byte, FI_EADDRNOTAVAIL);
	FT_CHECK(!memcmp(done.err_data, names[1], FT_NAME_SIZE));
	ft_send_checked(ep, ft_insert(ep, done.err_data), FT_LONG, 2);
}

/* The carrier loses the first HELLO and the first answer to one. */
static void lost_first_packet(void)
{
	struct ft_ep *ep = ft_join(.caps = FI_TAGGED);

	if (ft_rank)
		ft_recv_checked(ep, 0, 1, 1);
	else
		ft_send_checked(ep, 1, 1, 1);
}

#define ACROSS .hosts = 2, .variants = carriers

static const struct ft_case cases[] = {
	{FT_CASE(both_paths), ACROSS, .ranks = RANKS},
	{FT_CASE(long_stream), ACROSS},
	{FT_CASE(datagrams), .hosts = 2},
	{FT_CASE(rma), ACROSS},
	{FT_CASE(one_word), ACROSS, .ranks = RANKS},
	{FT_CASE(threads), ACROSS},
	{FT_CASE(sleeping), ACROSS},
	{FT_CASE(flood), ACROSS, .ranks = RANKS,
	 .env = "FI_SMR_UNEXPECTED_LIMIT=1M"},
	{FT_CASE(close_at_once), .hosts = 2},
	{FT_CASE(unknown_sender), .hosts = 2},
	{FT_CASE(lost_first_packet), .hosts = 2,
	 .env = "FI_SMR_NETWORK=strict FT_LOSE_FIRST=1"},
};

int main(int argc, char **argv)
{
	setenv("FI_PROVIDER_PATH", PLUGIN_DIR, 0);
	return ft_main(argc, argv, cases, FT_COUNT(cases));
}
