/* SPDX-License-Identifier: BSD-2-Clause */
/* Streams of messages: order, full queues, and who has to poll for whom. */
#include "harness/harness.h"

#define STREAM 1500
#define DEPTH 48
#define QUEUE_SIZE 8

enum {
	SENDER,
	RECEIVER
};

/* Mostly small sizes, so that queues fill, with every protocol among them. */
static size_t stream_size(uint64_t index)
{
	uint64_t random = ft_random(&index);

	return ft_sizes[random / 16 % (random % 16 ? 5 : FT_SIZES)];
}

static ssize_t try_numbered(struct ft_ep *ep, fi_addr_t to, size_t len,
			    uint64_t number)
{
	void *buf = ft_payload(len, number);
	ssize_t ret = ft_try_send(ep, FT_OP(buf, len, to, .tag = number));

	if (ret)
		ft_free(buf);
	FT_CHECK(!ret || ret == -FI_EAGAIN);
	return ret;
}

/* Takes messages with any tag, DEPTH at a time: the tags must count up. */
static void receive_stream(struct ft_ep *ep, fi_addr_t from, size_t count)
{
	void *buf[DEPTH];

	for (size_t i = 0; i < count + DEPTH; i++) {
		void **slot = &buf[i % DEPTH];

		ft_note("message %zu", i - DEPTH);
		if (i >= DEPTH) {
			struct ft_done done = ft_await(&ep->rx, *slot);

			FT_EQ(done.tag, i - DEPTH);
			FT_EQ(done.len, stream_size(done.tag));
			ft_verify(*slot, done.len, done.tag);
			ft_free(*slot);
		}
		if (i < count) {
			*slot = ft_alloc(stream_size(i));
			ft_recv(ep, *slot, stream_size(i), from,
				.ignore = ~0ULL);
		}
	}
}

static void order_with_full_queues(void)
{
	struct ft_ep *ep = ft_meet(ft_join(.order = FI_ORDER_SAS));
	size_t sent = 0;

	if (ft_rank == RECEIVER) {
		ft_hear_idle(SENDER, &sent, sizeof(sent));
		receive_stream(ep, SENDER, sent + STREAM);
		return;
	}
	while (!try_numbered(ep, RECEIVER, stream_size(sent), sent))
		sent++;
	FT_CHECK(sent > 0);
	ft_tell(RECEIVER, &sent, sizeof(sent));
	for (size_t i = sent; i < sent + STREAM; i++)
		FT_POST(try_numbered(ep, RECEIVER, stream_size(i), i));
	ft_drain(&ep->tx, sent + STREAM);
}

/* Every rank sends all before it receives any, itself included. */
static void all_to_all(void)
{
	struct ft_ep *ep = ft_join(.caps = FI_TAGGED | FI_DIRECTED_RECV);
	size_t count = 100;

	for (size_t i = 0; i < count; i++)
		for (int to = 0; to < ft_ranks; to++)
			FT_POST(try_numbered(ep, to, stream_size(i), i));
	for (int from = 0; from < ft_ranks; from++)
		receive_stream(ep, from, count);
	ft_drain(&ep->tx, count * ft_ranks);
}

/* More senders than a receiver polls directly, each heard now and then. */
static void many_senders(void)
{
	struct ft_ep *ep = ft_join(.caps = FI_TAGGED | FI_DIRECTED_RECV);

	for (size_t round = 0; round < 20; round++) {
		size_t len = stream_size(round);

		for (int i = 1; !ft_rank && i < ft_ranks; i++) {
			ft_tell(i, NULL, 0);
			ft_recv_checked(ep, i, len, i);
		}
		if (ft_rank) {
			ft_hear_idle(0, NULL, 0);
			ft_send_checked(ep, 0, len, ft_rank);
		}
	}
}

static void send_within_process(struct ft_ep *from, struct ft_ep *to)
{
	fi_addr_t addr = ft_insert(from, to->name);

	FT_EACH_SIZE(len) {
		void *out = ft_payload(len, len), *in = ft_alloc(len);

		ft_recv(to, in, len);
		ft_send(from, out, len, addr);
		ft_expect(&to->rx, .context = in, .len = len);
		ft_await(&from->tx, out);
		ft_verify(in, len, len);

		ft_send_checked(from, addr, len, 1);
		ft_recv_checked(to, FI_ADDR_UNSPEC, len, 1);
	}
}

static void to_self(void)
{
	struct ft_ep *ep = ft_open(0);

	send_within_process(ep, ep);
}

static void within_a_process(void)
{
	struct ft_ep *first = ft_open(.threading = FI_THREAD_DOMAIN);
	struct ft_ep *sibling =
		ft_open(.threading = FI_THREAD_DOMAIN, .sibling = first);
	struct ft_ep *stranger = ft_open(0);

	send_within_process(first, sibling);
	send_within_process(stranger, first);
}

/* A full queue to one peer must not hold up another. */
static void one_peer_stalls(void)
{
	struct ft_ep *ep = ft_meet(ft_join(0));
	uint64_t count = 0;

	if (ft_rank == 1) {
		ft_hear_idle(0, &count, sizeof(count));
		for (uint64_t i = 0; i < count; i++)
			ft_recv_checked(ep, 0, 200, i);
	} else if (ft_rank == 2) {
		FT_EACH_SIZE(len)
			ft_recv_checked(ep, 0, len, len);
	} else {
		while (!try_numbered(ep, 1, 200, count))
			count++;
		ft_drain(&ep->tx, count);
		FT_EACH_SIZE(len)
			ft_send_checked(ep, 2, len, len);
		ft_tell(1, &count, sizeof(count));
	}
}

/* MPI_Isend blocks on -FI_EAGAIN, and MPICH's tests expect this much room. */
static void burst_to_idle_receiver(void)
{
	struct ft_ep *ep = ft_meet(ft_join(0));
	const uint64_t count = 100, len = 400;

	for (int round = 0; round < 4; round++) {
		for (uint64_t i = 0; ft_rank == SENDER && i < count; i++)
			FT_OK(try_numbered(ep, RECEIVER, len, i));
		ft_barrier_idle();
		if (ft_rank == SENDER)
			ft_drain(&ep->tx, count);
		for (uint64_t i = 0; ft_rank == RECEIVER && i < count; i++)
			ft_recv_checked(ep, SENDER, len, i);
		ft_barrier_idle();
	}
}

static void sender_stops_polling(void)
{
	struct ft_ep *ep = ft_meet(ft_join(0));

	ft_require_cma();
	for (size_t len = 4097; len < 20 << 20; len *= 4) {
		ft_note("%zu bytes", len);
		if (ft_rank == SENDER)
			FT_POST(try_numbered(ep, RECEIVER, len, len));
		else
			ft_recv_checked(ep, SENDER, len, len);
		ft_barrier_idle();
		if (ft_rank == SENDER)
			ft_drain(&ep->tx, 1);
	}
}

static void tx_size(void)
{
	struct ft_ep *ep = ft_meet(ft_join(.tx_size = QUEUE_SIZE));
	void *buf = ft_payload(FT_LONG, 0);
	struct ft_op *send = FT_OP(buf, FT_LONG, RECEIVER, FI_MATCH_COMPLETE);

	for (int round = 0; round < 3; round++) {
		if (ft_rank == SENDER) {
			for (int i = 0; i < QUEUE_SIZE; i++)
				FT_POST(ft_try_send(ep, send));
			ft_expect_none(&ep->tx);
			FT_RETURNS(ft_try_send(ep, send), -FI_EAGAIN);
		}
		ft_barrier();
		if (ft_rank == SENDER)
			ft_drain(&ep->tx, QUEUE_SIZE);
		for (int i = 0; ft_rank == RECEIVER && i < QUEUE_SIZE; i++)
			ft_recv_checked(ep, SENDER, FT_LONG, 0);
	}
}

static void rx_size(void)
{
	struct ft_ep *ep = ft_open(.rx_size = QUEUE_SIZE);
	fi_addr_t self = ft_insert(ep, ep->name);
	struct ft_op *recv = FT_OP(NULL, .context = ep);

	for (int i = 0; i < QUEUE_SIZE; i++)
		FT_OK(ft_try_recv(ep, recv));
	FT_RETURNS(ft_try_recv(ep, recv), -FI_EAGAIN);

	ft_send_checked(ep, self, 0, 0);
	ft_await(&ep->rx, ep);
	FT_OK(ft_try_recv(ep, recv));
	FT_RETURNS(ft_try_recv(ep, recv), -FI_EAGAIN);

	FT_OK(fi_cancel(&ep->fid->fid, ep));
	ft_await_error(&ep->rx, ep, FI_ECANCELED);
	FT_OK(ft_try_recv(ep, recv));
}

/* The size that fi_getinfo reports can be posted whole. */
static void default_rx_size(void)
{
	struct ft_ep *ep = ft_open(0);

	for (size_t i = 0; i < ep->info->rx_attr->size; i++)
		FT_OK(ft_try_recv(ep, FT_OP(NULL, .context = ep, .tag = i)));
}

/* Past the limit a payload stays with its sender, and holds up no other. */
static void unexpected_limit(void)
{
	struct ft_ep *ep = ft_join(0);
	size_t len = 2 << 20;

	if (ft_rank == SENDER) {
		FT_POST(try_numbered(ep, RECEIVER, len, 1));
		ft_send_checked(ep, RECEIVER, FT_LONG, 2);
		ft_expect_none(&ep->tx);
		ft_barrier();
		ft_drain(&ep->tx, 1);
	} else {
		ft_barrier();
		ft_recv_checked(ep, SENDER, FT_LONG, 2);
		ft_recv_checked(ep, SENDER, len, 1);
	}
}

static void room_returns(void)
{
	struct ft_ep *ep = ft_join(0);
	size_t len = 700000;

	if (ft_rank == SENDER) {
		ft_send_checked(ep, RECEIVER, len, 1);
		FT_POST(try_numbered(ep, RECEIVER, len, 2));
		ft_expect_none(&ep->tx);
		ft_barrier();
		ft_drain(&ep->tx, 1);
		ft_barrier();
	} else {
		for (int tag = 1; tag <= 2; tag++) {
			ft_barrier();
			ft_recv_checked(ep, SENDER, len, tag);
		}
	}
}

static void receiver_closes(void)
{
	struct ft_ep *ep = ft_meet(ft_join(0));
	void *buf = ft_payload(FT_LONG, 0);
	ssize_t ret;

	if (ft_rank == RECEIVER) {
		ft_barrier_idle();
		ft_close(ep);
		ft_barrier_idle();
		return;
	}
	ft_send(ep, buf, FT_LONG, RECEIVER);
	ft_barrier_idle();
	ft_barrier_idle();
	ft_await_error(&ep->tx, buf, FI_ECONNRESET);
	ret = FT_RETRY(ft_try_send(ep, FT_OP(buf, FT_LONG, RECEIVER)));
	FT_CHECK(ret == -FI_EHOSTUNREACH || ret == -FI_ECONNRESET);
	ft_send_checked(ep, SENDER, 8, 1);
	ft_recv_checked(ep, SENDER, 8, 1);
}

/* What a receiver consumed before it closed counts as done. */
static void receiver_consumes_then_closes(void)
{
	struct ft_ep *ep = ft_meet(ft_join(0));
	void *buf = ft_payload(8, 0);

	if (ft_rank == SENDER) {
		ft_send(ep, buf, 8, RECEIVER, FI_DELIVERY_COMPLETE);
	} else {
		ft_recv_checked(ep, SENDER, 8, 0);
		ft_close(ep);
	}
	ft_barrier_idle();
	if (ft_rank == SENDER)
		ft_await(&ep->tx, buf);
}

/* Its unfinished message is never delivered, and a directed receive stays. */
static void sender_closes(void)
{
	struct ft_ep *ep =
		ft_meet(ft_join(.caps = FI_TAGGED | FI_DIRECTED_RECV));
	size_t len = 8 << 20;
	void *buf = ft_payload(len, 0);

	if (ft_rank == SENDER) {
		ft_barrier_idle();
		ft_send(ep, buf, len, RECEIVER, .tag = 1);
		ft_close(ep);
		ft_blank(buf, len);
		ft_barrier_idle();
		return;
	}
	ft_recv(ep, buf, len, SENDER, .tag = 1);
	ft_recv(ep, NULL, .peer = SENDER, .tag = 2, .context = ep);
	ft_barrier_idle();
	ft_barrier_idle();
	ft_await_error(&ep->rx, buf, FI_ECONNRESET);
	ft_expect_none(&ep->rx);
	FT_OK(fi_cancel(&ep->fid->fid, ep));
	ft_await_error(&ep->rx, ep, FI_ECANCELED);
}

/* Of two payloads that never left, one was claimed and one is dropped. */
static void sender_closes_unmatched(void)
{
	struct ft_ep *ep = ft_join(0);
	void *buf = ft_payload(FT_LONG, 0);
	struct fi_context claim;

	if (ft_rank == SENDER) {
		for (int i = 0; i < 2; i++)
			ft_send(ep, buf, FT_LONG, RECEIVER, FI_MATCH_COMPLETE);
		ft_flush(ep, RECEIVER);
		ft_barrier();
		ft_close(ep);
		ft_barrier_idle();
		return;
	}
	ft_await_flush(ep);
	ft_recv(ep, &claim, .flags = FI_PEEK | FI_CLAIM);
	ft_expect(&ep->rx, .context = &claim, .len = FT_LONG);
	ft_barrier();
	ft_barrier();
	ft_expect_none(&ep->rx);
	ft_recv(ep, buf, FT_LONG, .flags = FI_CLAIM, .context = &claim);
	ft_await_error(&ep->rx, &claim, FI_ECONNRESET);
	ft_recv(ep, &claim, .flags = FI_PEEK);
	ft_await_error(&ep->rx, &claim, FI_ENOMSG);
}

/* Once fi_close has returned, a sender in full flow writes nothing more. */
static void close_frees_receive_buffers(void)
{
	struct ft_ep *ep = ft_meet(ft_join(0));
	size_t len = 16 << 20;
	void *buf = ft_alloc(len);

	if (ft_rank == SENDER) {
		ft_fill(buf, len, 0);
		ft_send(ep, buf, len, RECEIVER);
		ft_barrier_idle();
		int err = ft_next(&ep->tx).err;

		FT_CHECK(!err || err == FI_ECONNRESET);
		ft_barrier_idle();
		return;
	}
	ft_recv(ep, buf, len);
	ft_barrier_idle();
	ft_progress();
	ft_close(ep);
	ft_blank(buf, len);
	ft_barrier_idle();
	ft_verify_blank(buf, len);
}

static const struct ft_variant cma_allowed[] = {
	{"default", ""},
	{"sar", "FI_SMR_CMA_SIZE=1024M"}, /* pinning it would forbid CMA */
	{"cma", "FI_SMR_METHOD=cma"},
	{"cma-split", "FI_SMR_METHOD=cma-split"},
	{0},
};

#define ONE_MIB_LIMIT .env = "FI_SMR_UNEXPECTED_LIMIT=1M"

static const struct ft_case cases[] = {
	{FT_CASE(order_with_full_queues), ft_every_method},
	{FT_CASE(all_to_all), ft_every_method, .ranks = 4},
	{FT_CASE(many_senders), ft_cma_on_off, .ranks = 20},
	{FT_CASE(to_self), ft_every_method, .ranks = 1},
	{FT_CASE(within_a_process), ft_every_method, .ranks = 1},
	{FT_CASE(one_peer_stalls), ft_cma_on_off, .ranks = 3},
	{FT_CASE(burst_to_idle_receiver)},
	{FT_CASE(sender_stops_polling), cma_allowed},
	{FT_CASE(tx_size), ft_cma_on_off},
	{FT_CASE(rx_size), .ranks = 1},
	{FT_CASE(default_rx_size), .ranks = 1},
	{FT_CASE(unexpected_limit), ft_cma_on_off, ONE_MIB_LIMIT},
	{FT_CASE(room_returns), ft_cma_on_off, ONE_MIB_LIMIT},
	{FT_CASE(receiver_closes), ft_cma_on_off},
	{FT_CASE(receiver_consumes_then_closes)},
	{FT_CASE(sender_closes), ft_every_method},
	{FT_CASE(sender_closes_unmatched), ft_cma_on_off},
	{FT_CASE(close_frees_receive_buffers), ft_every_method},
};

FT_MAIN(cases)
