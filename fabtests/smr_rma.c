/* SPDX-License-Identifier: BSD-2-Clause */
/* Reads and writes: every call and size, their order, and sleeping targets. */
#include <string.h>

#include "harness/harness.h"

#define CAPS (FI_TAGGED | FI_RMA | FI_ATOMIC)
#define KEY 42
#define DATA 0xdeadbeef12345678ULL
#define WINDOW ((1 << 20) + 64)
#define MAX_IOVS 4

enum {
	INITIATOR,
	TARGET
};

static char *window;

static struct ft_ep *expose(struct ft_ep *ep)
{
	window = ft_alloc(WINDOW);
	ft_register(ep, window, WINDOW, FT_REMOTE, KEY);
	ft_barrier_idle();
	return ep;
}

static void read_checked(struct ft_ep *ep, fi_addr_t from, size_t offset,
			 size_t len, uint64_t seed)
{
	void *buf = ft_alloc(len);

	ft_read(ep, buf, len, from, .addr = offset, .key = KEY);
	ft_expect(&ep->tx, .context = buf, .flags = FI_RMA | FI_READ);
	ft_verify(buf, len, seed);
	ft_free(buf);
}

static void write_delivered(struct ft_ep *ep, fi_addr_t to, size_t offset,
			    size_t len, uint64_t seed)
{
	void *buf = ft_payload(len, seed);

	ft_write(ep, buf, len, to, FI_DELIVERY_COMPLETE, .addr = offset,
		 .key = KEY);
	ft_expect(&ep->tx, .context = buf, .flags = FI_RMA | FI_WRITE);
	ft_free(buf);
}

/* Every rank accesses the next; a lone rank accesses itself. */
static void sweep(void)
{
	struct ft_ep *ep = expose(ft_join(.caps = CAPS));
	fi_addr_t next = (ft_rank + 1) % ft_ranks;

	for (size_t len = 0; len <= (1 << 20) + 1; len = ft_next_size(len)) {
		size_t offset = len % 61;

		ft_note("%zu bytes", len);
		write_delivered(ep, next, offset, len, len);
		read_checked(ep, next, offset, len, len);
		ft_barrier();
		ft_verify_blank(window, offset);
		ft_verify(window + offset, len, len);
		ft_verify_blank(window + offset + len, 1);
		ft_blank(window + offset, len);
		ft_barrier_idle();
	}
	ft_expect_none(&ep->rx);
}

enum call {
	PLAIN,
	VECTOR,
	WITH_DATA,
	INJECT_FLAG,
	INJECT,
	INJECT_DATA,
	CALLS
};

static ssize_t call_write(struct ft_ep *ep, enum call call, void *buf,
			  size_t len)
{
	struct iovec iov = {buf, len};
	struct fid_ep *fid = ep->fid;

	switch (call) {
	case PLAIN:
		return fi_write(fid, buf, len, NULL, TARGET, 0, KEY, buf);
	case VECTOR:
		return fi_writev(fid, &iov, NULL, 1, TARGET, 0, KEY, buf);
	case WITH_DATA:
		return fi_writedata(fid, buf, len, NULL, DATA, TARGET, 0, KEY,
				    buf);
	case INJECT_FLAG:
		return ft_try_write(
			ep, FT_OP(buf, len, TARGET, FI_INJECT, .key = KEY));
	case INJECT:
		return fi_inject_write(fid, buf, len, TARGET, 0, KEY);
	default:
		return fi_inject_writedata(fid, buf, len, DATA, TARGET, 0, KEY);
	}
}

static void use_call(struct ft_ep *ep, enum call call, size_t len)
{
	void *buf = ft_payload(len, call);
	struct iovec iov = {buf, len};
	uint64_t writes = fi_cntr_read(ep->cntr[FT_WRITES]);

	FT_POST(call_write(ep, call, buf, len));
	if (call >= INJECT_FLAG)
		ft_blank(buf, len);
	if (call < INJECT)
		ft_await(&ep->tx, buf);
	ft_await_count(ep->cntr[FT_WRITES], writes + 1, 0);
	ft_blank(buf, len);
	if (call % 2)
		FT_POST(fi_readv(ep->fid, &iov, NULL, 1, TARGET, 0, KEY, buf));
	else
		FT_POST(fi_read(ep->fid, buf, len, NULL, TARGET, 0, KEY, buf));
	ft_await(&ep->tx, buf);
	ft_verify(buf, len, call);
}

/* CQ data arrives after its payload, and takes no posted receive. */
static void expect_data(struct ft_ep *ep, size_t len, uint64_t seed)
{
	struct ft_done done = ft_expect(&ep->rx, .data = DATA,
					.flags = FI_RMA | FI_REMOTE_WRITE |
						 FI_REMOTE_CQ_DATA);

	FT_EQ(done.len, len);
	ft_verify(window, len, seed);
}

static void every_call(void)
{
	struct ft_ep *ep =
		expose(ft_join(.caps = CAPS | FI_MSG, .counters = FI_WRITE));

	ft_recv(ep, ep, .untagged = true);
	FT_EACH_SIZE(len) {
		bool fits = len <= ep->info->tx_attr->inject_size;

		for (int call = 0; call < (fits ? CALLS : INJECT_FLAG);
		     call++) {
			ft_note("%zu bytes, call %d", len, call);
			if (ft_rank == INITIATOR)
				use_call(ep, call, len);
			else if (call == WITH_DATA || call == INJECT_DATA)
				expect_data(ep, len, call);
			ft_barrier();
		}
	}
	ft_expect_none(&ep->tx);
	ft_expect_none(&ep->rx);
}

/* Moves len bytes between random pieces here and spaced-out pieces there. */
static void use_vectors(struct ft_ep *ep, size_t len, uint64_t random)
{
	char *out = ft_payload(len, len), *in = ft_alloc(len);
	struct iovec local[MAX_IOVS];
	struct fi_rma_iov remote[MAX_IOVS];
	struct fi_msg_rma msg = {
		.msg_iov = local,
		.iov_count = 1 + random % MAX_IOVS,
		.addr = !ft_rank,
		.rma_iov = remote,
		.rma_iov_count = 1 + random / MAX_IOVS % MAX_IOVS,
	};
	size_t end = WINDOW;

	ft_split(local, msg.rma_iov_count, out, len, &random);
	for (size_t i = 0; i < msg.rma_iov_count; i++) {
		end -= local[i].iov_len + 3;
		remote[i] = (struct fi_rma_iov){end, local[i].iov_len, KEY};
	}
	ft_split(local, msg.iov_count, out, len, &random);
	FT_POST(fi_writemsg(ep->fid, &msg, FI_DELIVERY_COMPLETE));
	ft_drain(&ep->tx, 1);
	ft_split(local, msg.iov_count, in, len, &random);
	FT_POST(fi_readmsg(ep->fid, &msg, 0));
	ft_drain(&ep->tx, 1);
	ft_verify(in, len, len);

	/* A plain read shows that the last piece lies where it should. */
	size_t last = remote[msg.rma_iov_count - 1].len;

	ft_read(ep, in, last, !ft_rank, .addr = end, .key = KEY);
	ft_drain(&ep->tx, 1);
	FT_CHECK(!memcmp(in, out + len - last, last));
	ft_free(in);
	ft_free(out);
}

static void vectors(void)
{
	struct ft_ep *ep = expose(ft_join(.caps = CAPS));

	FT_EQ(ep->info->tx_attr->rma_iov_limit, MAX_IOVS);
	FT_EACH_SIZE(len)
		for (int i = 0; i < MAX_IOVS * MAX_IOVS; i++)
			use_vectors(ep, len, i);
}

/* The target makes no call at all; ft_arg says which access meets it first. */
static void target_sleeps(void)
{
	struct ft_ep *ep = expose(ft_join(.caps = CAPS));

	ft_fill(window, FT_LONG, 1);
	ft_require_cma();
	if (ft_rank == INITIATOR) {
		if (ft_arg == FI_READ)
			read_checked(ep, TARGET, 0, FT_LONG, 1);
		for (size_t len = 4097; len < WINDOW; len *= 3) {
			write_delivered(ep, TARGET, 0, len, 2);
			read_checked(ep, TARGET, 0, len, 2);
		}
	}
	ft_barrier_idle();
	if (ft_rank == TARGET)
		ft_verify(window, FT_LONG, 2);
}

static void many_outstanding(void)
{
	struct ft_ep *ep = expose(ft_join(.caps = CAPS));
	char *buf = ft_payload(WINDOW, 1);

	for (int pass = 0; pass < 2; pass++) {
		uint64_t random = ft_rank, count = 0;

		for (size_t at = 0, len; at < WINDOW; at += len, count++) {
			len = 1 + ft_random(&random) % (count % 16 ? 99 : 9999);
			len = len < WINDOW - at ? len : WINDOW - at;
			FT_POST((pass ? ft_try_read : ft_try_write)(
				ep, FT_OP(buf + at, len, !ft_rank,
					  FI_DELIVERY_COMPLETE, .addr = at,
					  .key = KEY)));
		}
		ft_drain(&ep->tx, count);
		ft_verify(buf, WINDOW, 1);
		ft_blank(buf, WINDOW);
	}
}

enum step {
	PUT,
	GET,
	SWAP,
	SEND,
	STEPS
};

static const uint64_t order_bits[STEPS][STEPS] = {
	/* [first][second] */
	[PUT] = {FI_ORDER_WAW | FI_ORDER_RMA_WAW,
		 FI_ORDER_RAW | FI_ORDER_RMA_RAW, FI_ORDER_WAW, FI_ORDER_SAW},
	[GET] = {FI_ORDER_WAR | FI_ORDER_RMA_WAR, 0, FI_ORDER_WAR},
	[SWAP] = {FI_ORDER_WAW, FI_ORDER_RAW},
};

/* Each step touches the last byte of its range, the one that is moved last. */
static void post_step(struct ft_ep *ep, enum step step, char *buf, size_t len,
		      uint64_t flags)
{
	struct ft_op *op = FT_OP(buf, len, TARGET, flags, .addr = WINDOW - len,
				 .key = KEY);
	struct fi_ioc operand = {buf + len - 1, 1};
	struct fi_rma_ioc remote = {WINDOW - 1, 1, KEY};
	struct fi_msg_atomic msg = {.msg_iov = &operand,
				    NULL,
				    1,
				    TARGET,
				    &remote,
				    1,
				    FI_UINT8,
				    FI_ATOMIC_WRITE};

	if (step == SWAP)
		FT_POST(fi_atomicmsg(ep->fid, &msg, flags));
	else if (step == SEND)
		ft_send(ep, NULL, 0, TARGET, flags);
	else
		FT_POST((step == PUT ? ft_try_write : ft_try_read)(ep, op));
}

/* Posts both steps before the target wakes, so the first is still queued. */
static void check_pair(struct ft_ep *ep, const enum step step[2],
		       const size_t len[2], uint64_t flags)
{
	char *last = window + WINDOW - 1, value = 0;

	*last = value;
	ft_barrier_idle();
	for (int i = 0; ft_rank == INITIATOR && i < 2; i++) {
		char *buf = window + i * FT_LONG;

		buf[len[i] - 1] = (char) (i + 1);
		/* A fence may push back until the target has woken. */
		if (i && flags)
			ft_barrier_idle();
		post_step(ep, step[i], buf, len[i], i ? flags : 0);
	}
	if (ft_rank == TARGET || !flags)
		ft_barrier_idle();
	if (ft_rank == INITIATOR)
		ft_drain(&ep->tx, 2);
	else if (step[1] == SEND)
		ft_recv_checked(ep, INITIATOR, 0, 0);
	if (ft_rank == INITIATOR || step[1] != SEND)
		ft_barrier();
	for (int i = 0; i < 2; i++) {
		if (step[i] == PUT || step[i] == SWAP)
			value = (char) (i + 1);
		else if (step[i] == GET && ft_rank == INITIATOR)
			FT_EQ(window[i * FT_LONG + len[i] - 1], value);
	}
	if (ft_rank == TARGET)
		FT_EQ(*last, value);
	if (ft_rank == TARGET && step[1] == SEND)
		ft_barrier();
}

static void check_steps(struct ft_ep *ep, enum step first, enum step second,
			uint64_t flags)
{
	static const size_t sizes[] = {8, 4096, FT_LONG};

	for (size_t i = 0; i < 9; i++) {
		size_t len[] = {sizes[i / 3], sizes[i % 3]};

		ft_note("steps %d, %d of %zu, %zu bytes", first, second, len[0],
			len[1]);
		check_pair(ep, (enum step[]){first, second}, len, flags);
	}
}

static uint64_t offered_order(void)
{
	struct fi_info *info;
	uint64_t order;

	FT_OK(fi_getinfo(FT_API, NULL, NULL, 0, NULL, &info));
	order = info->tx_attr->msg_order;
	fi_freeinfo(info);
	return order;
}

/* Each advertised ordering is asked for alone, and must hold across paths. */
static void orderings(void)
{
	uint64_t offered = offered_order();

	FT_CHECK(offered & FI_ORDER_RMA_RAW && offered & FI_ORDER_RMA_WAW);
	for (uint64_t bit = 1; bit; bit <<= 1) {
		if (!(offered & bit))
			continue;
		struct ft_ep *ep =
			ft_meet(expose(ft_join(.caps = CAPS, .order = bit)));

		for (int i = 0; i < STEPS * STEPS; i++)
			if (order_bits[i / STEPS][i % STEPS] & bit)
				check_steps(ep, i / STEPS, i % STEPS, 0);
		ft_close(ep);
	}
}

static void fence(void)
{
	struct ft_ep *ep = ft_meet(expose(ft_join(.caps = CAPS | FI_FENCE)));

	for (int first = 0; first < SEND; first++)
		for (int second = 0; second < STEPS; second++)
			check_steps(ep, first, second, FI_FENCE);
}

static void target_closes(void)
{
	struct ft_ep *ep = ft_meet(expose(ft_join(.caps = CAPS)));
	uint64_t word[2] = {0};

	if (ft_rank == INITIATOR) {
		ft_read(ep, &word[0], 8, TARGET, .key = KEY);
		ft_write(ep, &word[1], 8, TARGET, FI_DELIVERY_COMPLETE,
			 .key = KEY);
	}
	ft_barrier_idle();
	if (ft_rank == TARGET) {
		ft_close(ep);
		return;
	}
	ft_await_error(&ep->tx, &word[0], FI_ECONNRESET);
	ft_await_error(&ep->tx, &word[1], FI_ECONNRESET);
}

static const struct ft_case cases[] = {
	{FT_CASE(sweep), ft_every_method},
	{"to_self", sweep, .variants = ft_cma_on_off, .ranks = 1},
	{FT_CASE(every_call), ft_every_method},
	{FT_CASE(vectors), ft_every_method},
	{"read_sleeping_target", target_sleeps, .arg = FI_READ},
	{"write_sleeping_target", target_sleeps, .arg = FI_WRITE},
	{FT_CASE(many_outstanding), ft_cma_on_off},
	{FT_CASE(orderings), ft_cma_on_off},
	{FT_CASE(fence), ft_cma_on_off},
	{FT_CASE(target_closes)},
};

FT_MAIN(cases)
