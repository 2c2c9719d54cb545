/* SPDX-License-Identifier: BSD-2-Clause */
/* Buffers that take many messages, and the moment of their release. */
#include "harness/harness.h"

#define CAPS (FI_MSG | FI_TAGGED | FI_MULTI_RECV)
#define MIN_LEFT 64

enum {
	SENDER,
	RECEIVER
};
enum {
	EXPECTED,
	UNEXPECTED
};

static struct ft_ep *join(uint64_t selective)
{
	struct ft_ep *ep = ft_join(.caps = CAPS, .selective = selective);
	size_t value = MIN_LEFT, size = sizeof(value);

	FT_OK(fi_setopt(&ep->fid->fid, FI_OPT_ENDPOINT, FI_OPT_MIN_MULTI_RECV,
			&value, size));
	value = 0;
	FT_OK(fi_getopt(&ep->fid->fid, FI_OPT_ENDPOINT, FI_OPT_MIN_MULTI_RECV,
			&value, &size));
	FT_EQ(value, MIN_LEFT);
	return ep;
}

static void post_buffer(struct ft_ep *ep, void *buf, size_t len)
{
	ft_recv(ep, buf, len, FI_ADDR_UNSPEC, FI_MULTI_RECV, .untagged = true);
}

static void send_numbered(struct ft_ep *ep, size_t len, uint64_t number)
{
	ft_send(ep, ft_payload(len, number), len, RECEIVER, FI_REMOTE_CQ_DATA,
		.untagged = true, .data = number);
}

/* The release may be a flag on the last message or an entry of its own. */
static void expect_release(struct ft_ep *ep, void *buf, uint64_t last_flags)
{
	if (!(last_flags & FI_MULTI_RECV))
		ft_expect(&ep->rx, .context = buf, .flags = FI_MULTI_RECV);
}

static size_t total_size(void)
{
	size_t total = 0;

	FT_EACH_SIZE(len)
		total += len;
	return total;
}

/* Long messages come first, so that short ones may finish before them. */
static void send_descending(struct ft_ep *ep, int laps)
{
	for (int lap = 0; lap < laps; lap++)
		for (size_t i = FT_SIZES; i--;)
			send_numbered(ep, ft_sizes[i] + MIN_LEFT, i);
}

static void mixed_sizes(void)
{
	struct ft_ep *ep = join(0);
	size_t room = total_size() + FT_SIZES * MIN_LEFT + MIN_LEFT - 1;
	struct ft_done done;

	if (ft_rank == SENDER) {
		if (ft_arg == EXPECTED)
			ft_barrier();
		send_descending(ep, 2);
		ft_flush(ep, RECEIVER);
		ft_drain(&ep->tx, 2 * FT_SIZES);
		return;
	}
	if (ft_arg == UNEXPECTED)
		ft_await_flush(ep);
	for (int lap = 0; lap < 2; lap++) {
		char *buf = ft_alloc(room), *place[FT_SIZES], *end = buf;

		for (size_t i = FT_SIZES; i--; end += ft_sizes[i] + MIN_LEFT)
			place[i] = end;
		post_buffer(ep, buf, room);
		if (ft_arg == EXPECTED && !lap)
			ft_barrier();
		for (size_t i = 0; i < FT_SIZES; i++) {
			done = ft_await(&ep->rx, buf);
			FT_CHECK(done.flags & FI_RECV && done.data < FT_SIZES);
			FT_CHECK(i == FT_SIZES - 1 ||
				 !(done.flags & FI_MULTI_RECV));
			FT_CHECK(done.buf == place[done.data]);
			FT_EQ(done.len, ft_sizes[done.data] + MIN_LEFT);
			ft_verify(done.buf, done.len, done.data);
		}
		expect_release(ep, buf, done.flags);
		ft_verify_blank(end, MIN_LEFT - 1);
	}
}

/* With exactly the minimum left a buffer stays; the next one follows it. */
static void release_threshold(void)
{
	struct ft_ep *ep = join(0);
	char *first = ft_alloc(100 + MIN_LEFT), *second = ft_alloc(1000);
	struct ft_done done;

	if (ft_rank == SENDER) {
		send_numbered(ep, 100, 1);
		ft_barrier();
		send_numbered(ep, 1, 2);
		send_numbered(ep, 1, 3);
		return;
	}
	post_buffer(ep, first, 100 + MIN_LEFT);
	post_buffer(ep, second, 1000);
	ft_expect(&ep->rx, .context = first, .buf = first, .len = 100,
		  .flags = FI_RECV | FI_MSG | FI_REMOTE_CQ_DATA);
	ft_expect_none(&ep->rx);
	ft_barrier();
	done = ft_expect(&ep->rx, .context = first, .buf = first + 100);
	expect_release(ep, first, done.flags);
	ft_expect(&ep->rx, .context = second, .buf = second, .data = 3);
}

static void last_message_truncated(void)
{
	struct ft_ep *ep = join(0);

	FT_EACH_SIZE(len) {
		size_t room = 8 + MIN_LEFT + len;
		char *buf = ft_alloc(room);
		struct ft_done done;

		if (ft_rank == SENDER) {
			send_numbered(ep, 8, 1);
			send_numbered(ep, room, 2);
			ft_drain(&ep->tx, 2);
			continue;
		}
		post_buffer(ep, buf, room);
		ft_expect(&ep->rx, .context = buf, .len = 8);
		done = ft_expect(&ep->rx, .context = buf, .len = room - 8,
				 .olen = 8, .err = FI_ETRUNC);
		expect_release(ep, buf, done.flags);
		ft_verify(buf + 8, room - 8, 2);
	}
}

/* Without entries for the messages, the release alone vouches for them. */
static void silent_until_released(void)
{
	struct ft_ep *ep = join(FI_RECV);
	size_t room = total_size() + FT_SIZES * MIN_LEFT;
	char *buf = ft_alloc(room), *at = buf;

	if (ft_rank == SENDER) {
		send_descending(ep, 1);
		ft_drain(&ep->tx, FT_SIZES);
		return;
	}
	ft_recv(ep, buf, room, FI_ADDR_UNSPEC, FI_MULTI_RECV, .silent = true,
		.untagged = true);
	FT_CHECK(ft_await(&ep->rx, buf).flags & FI_MULTI_RECV);
	for (size_t i = FT_SIZES; i--; at += ft_sizes[i] + MIN_LEFT)
		ft_verify(at, ft_sizes[i] + MIN_LEFT, i);
	ft_expect_none(&ep->rx);
}

static void cancel_half_used(void)
{
	struct ft_ep *ep = join(0);
	char *buf = ft_alloc(1000);

	if (ft_rank == SENDER) {
		send_numbered(ep, 8, 1);
		ft_barrier();
		send_numbered(ep, 8, 2);
		ft_flush(ep, RECEIVER);
		return;
	}
	post_buffer(ep, buf, 1000);
	ft_expect(&ep->rx, .context = buf, .data = 1);
	FT_OK(fi_cancel(&ep->fid->fid, buf));
	ft_await_error(&ep->rx, buf, FI_ECANCELED);
	ft_barrier();
	ft_await_flush(ep);
	ft_expect_none(&ep->rx);
	ft_verify_blank(buf + 8, 1000 - 8);
}

static void by_default_flags(void)
{
	struct ft_ep *ep = ft_join(.caps = CAPS, .rx_op_flags = FI_MULTI_RECV);
	char *buf = ft_alloc(1 << 20);

	if (ft_rank == RECEIVER)
		FT_POST(fi_recv(ep->fid, buf, 1 << 20, NULL, FI_ADDR_UNSPEC,
				buf));
	for (size_t i = 0; i < 3; i++) {
		if (ft_rank == SENDER)
			send_numbered(ep, 8, i);
		else
			ft_expect(&ep->rx, .context = buf, .buf = buf + 8 * i);
	}
}

/* The buffer is not the application's again until the message is in it. */
static void cancel_while_filling(void)
{
	struct ft_ep *ep = ft_open(.caps = CAPS), *sender = ft_open(0);
	void *in = ft_alloc(2 * FT_LONG), *out = ft_payload(FT_LONG, 1);
	struct ft_done done;

	ft_flush(sender, ft_insert(sender, ep->name));
	ft_await_flush(ep);
	ft_recv(ep, in, 2 * FT_LONG, .flags = FI_MULTI_RECV, .untagged = true);
	ft_send(sender, out, FT_LONG, .untagged = true);
	FT_CHECK(!ft_poll(&ep->rx, &done));
	FT_OK(fi_cancel(&ep->fid->fid, in));
	FT_CHECK(!ft_poll(&ep->rx, &done));
	done = ft_next(&ep->rx);
	FT_CHECK(!done.err && done.len == FT_LONG &&
		 !(done.flags & FI_MULTI_RECV));
	ft_verify(in, FT_LONG, 1);
	FT_CHECK(ft_await_error(&ep->rx, in, FI_ECANCELED).flags &
		 FI_MULTI_RECV);
}

static const struct ft_case cases[] = {
	{"expected", mixed_sizes, .variants = ft_every_method, .arg = EXPECTED},
	{"unexpected", mixed_sizes, .variants = ft_every_method,
	 .arg = UNEXPECTED},
	{FT_CASE(release_threshold)},
	{FT_CASE(last_message_truncated), ft_cma_on_off},
	{FT_CASE(silent_until_released), ft_every_method},
	{FT_CASE(cancel_half_used)},
	{FT_CASE(cancel_while_filling), .ranks = 1, .env = "FI_SMR_METHOD=sar"},
	{FT_CASE(by_default_flags)},
};

FT_MAIN(cases)
