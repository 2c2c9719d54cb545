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

static ssize_t call_write(struct ft_ep *ep, enum ft_call call, void *buf,
			  size_t len)
{
	struct iovec iov = {buf, len};
	struct fid_ep *fid = ep->fid;

	switch (call) {
	case FT_CALL_PLAIN:
		return fi_write(fid, buf, len, NULL, TARGET, 0, KEY, buf);
	case FT_CALL_VECTOR:
		return fi_writev(fid, &iov, NULL, 1, TARGET, 0, KEY, buf);
	case FT_CALL_WITH_DATA:
		return fi_writedata(fid, buf, len, NULL, DATA, TARGET, 0, KEY,
				    buf);
	case FT_CALL_INJECT_FLAG:
		return ft_try_write(
			ep, FT_OP(buf, len, TARGET, FI_INJECT, .key = KEY));
	case FT_CALL_INJECT:
		return fi_inject_write(fid, buf, len, TARGET, 0, KEY);
	default:
		return fi_inject_writedata(fid, buf, len, DATA, TARGET, 0, KEY);
	}
}

static void use_call(struct ft_ep *ep, enum ft_call call, size_t len)
{
	void *buf = ft_payload(len, call);
	struct iovec iov = {buf, len};
	uint64_t writes = fi_cntr_read(ep->cntr[FT_WRITES]);

	FT_POST(call_write(ep, call, buf, len));
	if (call >= FT_CALL_INJECT_FLAG)
		ft_blank(buf, len);
	if (call < FT_CALL_INJECT)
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

		for (int call = 0;
		     call < (fits ? FT_CALLS : FT_CALL_INJECT_FLAG); call++) {
			ft_note("%zu bytes, call %d", len, call);
			if (ft_rank == INITIATOR)
				use_call(ep, call, len);
			else if (call == FT_CALL_WITH_DATA ||
				 call == FT_CALL_INJECT_DATA)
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

/*
 * DEPOSIT is a send into a receive that lies in the window. NOTIFY is an empty
 * send, after which the target takes the window for its own.
 */
enum step {
	PUT,
	GET,
	SWAP,
	DEPOSIT,
	NOTIFY,
	STEPS
};

/* The orderings that make the second step follow the first. */
static const uint64_t order_bits[STEPS][STEPS] = {
	[PUT][PUT] = FI_ORDER_WAW | FI_ORDER_RMA_WAW,
	[PUT][GET] = FI_ORDER_RAW | FI_ORDER_RMA_RAW,
	[PUT][SWAP] = FI_ORDER_WAW,
	[PUT][NOTIFY] = FI_ORDER_SAW,
	[GET][PUT] = FI_ORDER_WAR | FI_ORDER_RMA_WAR,
	[GET][SWAP] = FI_ORDER_WAR,
	[GET][NOTIFY] = FI_ORDER_SAR,
	[SWAP][PUT] = FI_ORDER_WAW,
	[SWAP][GET] = FI_ORDER_RAW,
	[SWAP][NOTIFY] = FI_ORDER_SAW,
	[DEPOSIT][PUT] = FI_ORDER_WAS,
	[DEPOSIT][GET] = FI_ORDER_RAS,
};

/* Every step touches the window's last byte, which a transfer moves last. */
#define LAST (WINDOW - 1)

static void post_step(struct ft_ep *ep, enum step step, char *buf, size_t len,
		      uint64_t flags)
{
	struct ft_op *op = FT_OP(buf, len, TARGET, flags, .addr = WINDOW - len,
				 .key = KEY);
	struct fi_msg_atomic msg = {
		.msg_iov = &(struct fi_ioc){buf + len - 1, 1},
		.iov_count = 1,
		.addr = TARGET,
		.rma_iov = &(struct fi_rma_ioc){LAST, 1, KEY},
		.rma_iov_count = 1,
		.datatype = FI_UINT8,
		.op = FI_ATOMIC_WRITE,
	};

	if (step == SWAP)
		FT_POST(fi_atomicmsg(ep->fid, &msg, flags));
	else if (step == DEPOSIT)
		ft_send(ep, buf + len - 1, 1, TARGET, flags, .tag = DEPOSIT);
	else if (step == NOTIFY)
		ft_send(ep, NULL, 0, TARGET, flags, .tag = NOTIFY);
	else
		FT_POST((step == PUT ? ft_try_write : ft_try_read)(ep, op));
}

/* The last byte once count steps have been taken; step i writes i + 1. */
static char value_after(const enum step *step, int count)
{
	while (count && (step[count - 1] == GET || step[count - 1] == NOTIFY))
		count--;
	return (char) count;
}

/* Both steps are posted before the target wakes, so the first may be queued. */
static void initiate_pair(struct ft_ep *ep, const enum step *step,
			  const size_t *len, uint64_t flags)
{
	char *buf[] = {window, window + FT_LONG};

	ft_barrier_idle();
	for (int i = 0; i < 2; i++) {
		buf[i][len[i] - 1] = (char) (i + 1);
		post_step(ep, step[i], buf[i], len[i], i ? flags : 0);
	}
	ft_barrier_idle();
	ft_drain(&ep->tx, 2);
	ft_barrier();
	for (int i = 0; i < 2; i++)
		if (step[i] == GET)
			FT_EQ(buf[i][len[i] - 1], value_after(step, i));
}

static void serve_pair(struct ft_ep *ep, const enum step *step)
{
	window[LAST] = 0;
	if (step[0] == DEPOSIT)
		ft_recv(ep, &window[LAST], 1, .tag = DEPOSIT);
	ft_barrier_idle();
	ft_barrier_idle();
	if (step[0] == DEPOSIT)
		ft_await(&ep->rx, &window[LAST]);
	if (step[1] == NOTIFY)
		ft_recv_checked(ep, INITIATOR, 0, NOTIFY);
	else
		ft_barrier();
	FT_EQ(window[LAST], value_after(step, 2));
	window[LAST] = -1;
	if (step[1] == NOTIFY)
		ft_barrier();
}

static void check_steps(struct ft_ep *ep, enum step first, enum step second,
			uint64_t flags)
{
	static const size_t sizes[] = {8, 4096, FT_LONG};
	const enum step step[] = {first, second};

	for (size_t i = 0; i < 9; i++) {
		size_t len[] = {sizes[i / 3], sizes[i % 3]};

		ft_note("steps %d, %d of %zu, %zu bytes", first, second, len[0],
			len[1]);
		if (ft_rank == INITIATOR)
			initiate_pair(ep, step, len, flags);
		else
			serve_pair(ep, step);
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

	for (int first = 0; first < NOTIFY; first++)
		for (int second = 0; second < STEPS; second++)
			if (second != DEPOSIT)
				check_steps(ep, first, second, FI_FENCE);
}

/* The window changes under a queued read; a later one may not see the past. */
static void read_after_read(void)
{
	struct ft_ep *ep =
		ft_meet(expose(ft_join(.caps = CAPS, .order = ft_arg)));
	char *shorter = ft_alloc(1), *longer = ft_alloc(FT_LONG);

	if (ft_rank == INITIATOR) {
		ft_read(ep, shorter, 1, TARGET, .key = KEY);
		ft_read(ep, longer, FT_LONG, TARGET, .key = KEY);
	}
	ft_barrier_idle();
	if (ft_rank == TARGET) {
		*window = 1;
		return;
	}
	ft_drain(&ep->tx, 2);
	FT_CHECK(*shorter != 1 || *longer == 1);
}

/* The buffer of an inject is free even if a fence holds the operation back. */
static void inject_behind_fence(void)
{
	struct ft_ep *ep = ft_meet(expose(ft_join(.caps = CAPS | FI_FENCE)));
	char *first = ft_payload(64, 1), *second = ft_payload(64, 2);

	if (ft_rank == INITIATOR) {
		ft_write(ep, first, 64, TARGET, .key = KEY);
		ft_write(ep, second, 64, TARGET, FI_FENCE | FI_INJECT,
			 .key = KEY);
		ft_blank(second, 64);
	}
	ft_barrier_idle();
	if (ft_rank == INITIATOR) {
		ft_drain(&ep->tx, 2);
		read_checked(ep, TARGET, 0, 64, 2);
	}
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
	{FT_CASE(read_after_read), .arg = FI_ORDER_RAR},
	{"rma_read_after_read", read_after_read, .arg = FI_ORDER_RMA_RAR},
	{FT_CASE(inject_behind_fence)},
	{FT_CASE(target_closes)},
};

FT_MAIN(cases)
