/* SPDX-License-Identifier: BSD-2-Clause */
/* When an operation completes, and what its queue then holds. */
#include <stdlib.h>
#include <string.h>

#include "harness/harness.h"

#define TAG 0x55aa
#define DATA 0x0102030405060708ULL

enum {
	SENDER,
	RECEIVER
};

static void inject_complete(void)
{
	struct ft_ep *ep = ft_meet(ft_join(0));

	FT_EACH_SIZE(len) {
		void *buf = ft_payload(len, TAG);

		if (ft_rank == SENDER) {
			ft_send(ep, buf, len, RECEIVER, FI_INJECT_COMPLETE,
				.tag = TAG);
			ft_await(&ep->tx, buf);
			ft_blank(buf, len);
		}
		/* A send that fits the inject size needs no help. */
		if (len <= ep->info->tx_attr->inject_size)
			ft_barrier_idle();
		else
			ft_barrier();
		if (ft_rank == RECEIVER)
			ft_recv_checked(ep, SENDER, len, TAG);
	}
}

static void transmit_complete(void)
{
	struct ft_ep *ep = ft_join(.tx_op_flags = FI_TRANSMIT_COMPLETE);

	FT_EACH_SIZE(len) {
		void *buf = ft_payload(len, TAG);

		if (ft_rank == RECEIVER)
			break;
		FT_POST(fi_tsend(ep->fid, buf, len, NULL, RECEIVER, TAG, buf));
		ft_await(&ep->tx, buf);
	}
	ft_barrier();
	if (ft_rank == SENDER) {
		ft_close(ep);
		exit(0);
	}
	ft_await_exit(SENDER);
	FT_EACH_SIZE(len)
		ft_recv_checked(ep, SENDER, len, TAG);
}

/* The receiver first hears of this sender after it has gone. */
static void injects_outlive_sender(void)
{
	struct ft_ep *ep = ft_join(0);
	size_t most = ep->info->tx_attr->inject_size;

	if (ft_rank == SENDER) {
		for (size_t len = 1; len <= most; len *= 8)
			FT_POST(fi_tinject(ep->fid, ft_payload(len, TAG), len,
					   RECEIVER, TAG));
		ft_close(ep);
		exit(0);
	}
	ft_await_exit(SENDER);
	for (size_t len = 1; len <= most; len *= 8)
		ft_recv_checked(ep, SENDER, len, TAG);
}

/* The level comes from op_flags for empty messages, else from the call. */
static void send_at_level(struct ft_ep *ep, void *buf, size_t len)
{
	if (len)
		ft_send(ep, buf, len, RECEIVER, ep->info->tx_attr->op_flags,
			.tag = TAG);
	else
		FT_POST(fi_tsend(ep->fid, buf, 0, NULL, RECEIVER, TAG, buf));
}

static void delivery_complete(void)
{
	struct ft_ep *ep = ft_join(.tx_op_flags = FI_DELIVERY_COMPLETE);

	FT_EACH_SIZE(len) {
		void *buf = ft_payload(len, TAG);

		ft_barrier_idle();
		if (ft_rank == SENDER) {
			send_at_level(ep, buf, len);
			ft_expect_none(&ep->tx);
		}
		ft_barrier_idle();
		/* Polling is enough: no receive is posted. */
		if (ft_rank == SENDER)
			ft_await(&ep->tx, buf);
		ft_barrier();
		if (ft_rank == RECEIVER)
			ft_recv_checked(ep, SENDER, len, TAG);
	}
}

/* The receive buffer is shared, so the sender sees what has been placed. */
static void delivery_means_placed(void)
{
	struct ft_ep *ep = ft_join(0);
	void *shared = ft_scratch();

	for (size_t len = 1; len <= FT_SCRATCH_SIZE; len *= 2) {
		ft_note("%zu bytes", len);
		if (ft_rank == RECEIVER) {
			ft_recv(ep, shared, len);
			ft_barrier();
			ft_await(&ep->rx, shared);
			continue;
		}
		ft_barrier();
		ft_send(ep, ft_payload(len, len), len, RECEIVER,
			FI_DELIVERY_COMPLETE);
		ft_drain(&ep->tx, 1);
		ft_verify(shared, len, len);
	}
}

static void match_complete(void)
{
	struct ft_ep *ep = ft_join(.tx_op_flags = FI_MATCH_COMPLETE);

	FT_EACH_SIZE(len) {
		void *buf = ft_payload(len, TAG);

		if (ft_rank == RECEIVER) {
			ft_await_flush(ep);
			ft_barrier();
			ft_recv_checked(ep, SENDER, len, TAG);
			continue;
		}
		send_at_level(ep, buf, len);
		ft_flush(ep, RECEIVER);
		ft_expect_none(&ep->tx);
		ft_barrier();
		ft_await(&ep->tx, buf);
	}
}

static void selective(void)
{
	struct ft_ep *ep = ft_join(.selective = FI_TRANSMIT | FI_RECV,
				   .counters = FI_SEND | FI_RECV);
	fi_addr_t peer = !ft_rank;
	uint64_t count = 0;

	FT_EACH_SIZE(len) {
		void *out = ft_payload(len, len), *in = ft_alloc(len);

		FT_POST(fi_trecv(ep->fid, in, len, NULL, peer, 0, 0, in));
		ft_send(ep, out, len, peer, .silent = true);
		ft_await_count(ep->cntr[FT_RECVS], ++count, 0);
		ft_await_count(ep->cntr[FT_SENDS], count++, 0);
		ft_verify(in, len, len);
		ft_send_checked(ep, peer, len, TAG);
		ft_recv_checked(ep, peer, len, TAG);
	}
	ft_expect_none(&ep->tx);
	ft_expect_none(&ep->rx);
}

/* One direction is selective; op_flags serve calls that take no flags. */
static void selective_defaults(void)
{
	struct ft_ep *ep =
		ft_join(.selective = FI_TRANSMIT, .tx_op_flags = FI_COMPLETION);
	fi_addr_t peer = !ft_rank;
	char slot[3];

	for (int i = 0; i < 3; i++)
		ft_recv(ep, &slot[i], .silent = true);
	ft_send(ep, &slot[0], .peer = peer, .silent = true);
	FT_POST(fi_tinject(ep->fid, NULL, 0, peer, 0));
	FT_POST(fi_tsend(ep->fid, NULL, 0, NULL, peer, 0, ep));
	ft_await(&ep->tx, ep);
	ft_drain(&ep->rx, 3);
	ft_expect_none(&ep->tx);
}

static void selective_shows_errors(void)
{
	struct ft_ep *ep = ft_join(.selective = FI_TRANSMIT | FI_RECV);
	void *buf = ft_alloc(4);

	ft_recv(ep, buf, 4, .silent = true, .tag = TAG);
	ft_send_checked(ep, !ft_rank, 8, TAG);
	ft_expect(&ep->rx, .context = buf, .olen = 4, .err = FI_ETRUNC);
	ft_recv(ep, buf, 4, .silent = true);
	FT_OK(fi_cancel(&ep->fid->fid, buf));
	ft_await_error(&ep->rx, buf, FI_ECANCELED);
}

/* Leaves count receive completions queued, with contexts base + 0, 1, ... */
static void queue_entries(struct ft_ep *ep, char *base, size_t count)
{
	uint64_t before = fi_cntr_read(ep->cntr[FT_RECVS]);

	for (size_t i = 0; i < count; i++) {
		ft_recv(ep, base + i, 1, .tag = TAG);
		FT_POST(fi_tinjectdata(ep->fid, "x", 1, DATA, 0, TAG));
	}
	while (fi_cntr_read(ep->cntr[FT_RECVS]) < before + count)
		ft_progress();
}

static void read_format(enum fi_cq_format format, size_t size)
{
	struct ft_ep *ep = ft_open(.cq_format = format, .counters = FI_RECV);
	char slot[3], *entries = ft_alloc(4 * size);

	ft_note("format %d", format);
	ft_insert(ep, ep->name);
	queue_entries(ep, slot, 3);
	FT_RETURNS(fi_cq_read(ep->rx.fid, entries, 4), 3);
	for (size_t i = 0; i < 3; i++) {
		struct fi_cq_tagged_entry got,
			want = {
				.op_context = &slot[i],
				.flags =
					FI_RECV | FI_TAGGED | FI_REMOTE_CQ_DATA,
				.len = 1,
				.data = DATA,
				.tag = TAG,
			};

		got = want;
		memcpy(&got, entries + i * size, size);
		want.buf = got.buf;
		FT_CHECK(!memcmp(&got, &want, sizeof(got)));
	}
	ft_verify_blank(entries + 3 * size, size);
	FT_RETURNS(fi_cq_read(ep->rx.fid, entries, 4), -FI_EAGAIN);
}

static void formats(void)
{
	read_format(FI_CQ_FORMAT_CONTEXT, sizeof(struct fi_cq_entry));
	read_format(FI_CQ_FORMAT_MSG, sizeof(struct fi_cq_msg_entry));
	read_format(FI_CQ_FORMAT_DATA, sizeof(struct fi_cq_data_entry));
	read_format(FI_CQ_FORMAT_TAGGED, sizeof(struct fi_cq_tagged_entry));
}

/* The queue grows while its contents wrap around, and keeps their order. */
static void growth(void)
{
	struct ft_ep *ep = ft_open(.cq_size = 4, .counters = FI_RECV);
	char *slot = ft_alloc(10000);
	size_t queued = 0, taken = 0;

	ft_insert(ep, ep->name);
	for (size_t burst = 3; queued + burst <= 10000; burst *= 3) {
		queue_entries(ep, slot + queued, burst);
		queued += burst;
		while (taken < queued / 3)
			FT_CHECK(ft_next(&ep->rx).context == slot + taken++);
	}
	while (taken < queued)
		FT_CHECK(ft_next(&ep->rx).context == slot + taken++);
	ft_expect_none(&ep->rx);
}

static void error_between_successes(void)
{
	struct ft_ep *ep = ft_open(.counters = FI_RECV);
	struct fi_cq_tagged_entry entry[4];
	struct fi_cq_err_entry error = {0};
	char slot[3], text[64];

	ft_insert(ep, ep->name);
	FT_RETURNS(fi_cq_readerr(ep->rx.fid, &error, 0), -FI_EAGAIN);
	queue_entries(ep, &slot[0], 1);
	ft_recv(ep, &slot[1]);
	FT_OK(fi_cancel(&ep->fid->fid, &slot[1]));
	queue_entries(ep, &slot[2], 1);

	FT_RETURNS(fi_cq_read(ep->rx.fid, entry, 4), 1);
	FT_RETURNS(fi_cq_read(ep->rx.fid, entry, 4), -FI_EAVAIL);
	FT_RETURNS(fi_cq_read(ep->rx.fid, entry, 4), -FI_EAVAIL);
	error.err_data = text;
	error.err_data_size = sizeof(text);
	FT_RETURNS(fi_cq_readerr(ep->rx.fid, &error, 0), 1);
	FT_CHECK(error.op_context == &slot[1] && error.err == FI_ECANCELED);
	FT_CHECK(error.err_data == text && !error.err_data_size);
	FT_CHECK(*fi_cq_strerror(ep->rx.fid, error.prov_errno, NULL, text,
				 sizeof(text)));
	FT_RETURNS(fi_cq_read(ep->rx.fid, entry, 4), 1);
	FT_CHECK(entry[0].op_context == &slot[2]);
}

static struct fi_cq_err_entry read_source_error(struct ft_ep *ep, void *room,
						size_t size)
{
	struct fi_cq_err_entry error = {.err_data = room, size};

	ft_recv(ep, NULL, .context = ep);
	while (fi_cq_read(ep->rx.fid, &(struct fi_cq_tagged_entry){0}, 1) ==
	       -FI_EAGAIN)
		ft_progress();
	FT_RETURNS(fi_cq_readerr(ep->rx.fid, &error, 0), 1);
	FT_EQ(error.err, FI_EADDRNOTAVAIL);
	return error;
}

static void err_data_storage(void)
{
	struct ft_ep *ep =
		ft_open(.caps = FI_TAGGED | FI_SOURCE | FI_SOURCE_ERR);
	struct ft_ep *stranger = ft_open(0);
	fi_addr_t addr = ft_insert(stranger, ep->name);
	struct fi_cq_err_entry error;
	void *room = ft_alloc(16);

	ft_send_checked(stranger, addr, 0, 0);
	error = read_source_error(ep, NULL, 0);
	FT_EQ(error.err_data_size, FT_NAME_SIZE);
	FT_CHECK(!memcmp(error.err_data, stranger->name, FT_NAME_SIZE));

	ft_send_checked(stranger, addr, 0, 0);
	error = read_source_error(ep, room, 16);
	FT_CHECK(error.err_data == room && error.err_data_size == 16);
	FT_CHECK(!memcmp(room, stranger->name, 16));
}

static const struct ft_case cases[] = {
	{FT_CASE(inject_complete), ft_every_method},
	{FT_CASE(transmit_complete), ft_every_method},
	{FT_CASE(injects_outlive_sender)},
	{FT_CASE(delivery_complete), ft_cma_on_off},
	{FT_CASE(delivery_means_placed), ft_every_method},
	{FT_CASE(match_complete), ft_every_method},
	{FT_CASE(selective), ft_cma_on_off},
	{FT_CASE(selective_defaults)},
	{FT_CASE(selective_shows_errors)},
	{FT_CASE(formats), .ranks = 1},
	{FT_CASE(growth), .ranks = 1},
	{FT_CASE(error_between_successes), .ranks = 1},
	{FT_CASE(err_data_storage), .ranks = 1},
};

FT_MAIN(cases)
