/* SPDX-License-Identifier: BSD-2-Clause */
/* Misuse gets the documented error, and leaves the endpoint working. */
#include "harness/harness.h"

#define ALL_CAPS (FI_MSG | FI_TAGGED | FI_RMA | FI_ATOMIC | FI_DIRECTED_RECV)
#define TOO_MANY 64

static struct ft_ep *open_looped(void)
{
	struct ft_ep *ep = ft_open(.caps = ALL_CAPS, .counters = FI_SEND);

	FT_EQ(ft_insert(ep, ep->name), 0);
	ft_flush(ep, 0);
	ft_await_flush(ep);
	return ep;
}

static void still_works(struct ft_ep *ep)
{
	ft_expect_none(&ep->tx);
	ft_expect_none(&ep->rx);
	ft_send_checked(ep, 0, FT_LONG, 1);
	ft_recv_checked(ep, 0, FT_LONG, 1);
	ft_await_count(ep->cntr[FT_SENDS], 2, 0);
}

static void unknown_address(void)
{
	static const fi_addr_t unknown[] = {1, 1000, 1ULL << 32, 1ULL << 63,
					    FI_ADDR_UNSPEC};
	struct ft_ep *ep = open_looped();
	uint64_t word = 0;

	for (size_t i = 0; i < FT_COUNT(unknown); i++) {
		struct ft_op *op = FT_OP(&word, sizeof(word), unknown[i]);

		ft_note("address %zu", i);
		FT_RETURNS(ft_try_send(ep, op), -FI_EINVAL);
		FT_RETURNS(ft_try_read(ep, op), -FI_EINVAL);
		FT_RETURNS(ft_try_write(ep, op), -FI_EINVAL);
		FT_RETURNS(fi_inject(ep->fid, &word, 8, op->peer), -FI_EINVAL);
		FT_RETURNS(fi_inject_atomic(ep->fid, &word, 1, op->peer, 0, 0,
					    FI_UINT64, FI_SUM),
			   -FI_EINVAL);
		if (op->peer != FI_ADDR_UNSPEC)
			FT_RETURNS(ft_try_recv(ep, op), -FI_EINVAL);
	}
	still_works(ep);
}

static void oversized_inject(void)
{
	struct ft_ep *ep = open_looped();
	size_t len = ep->info->tx_attr->inject_size + 1;
	void *buf = ft_alloc(len);
	struct ft_op *op = FT_OP(buf, len, .flags = FI_INJECT);

	FT_RETURNS(fi_inject(ep->fid, buf, len, 0), -FI_EMSGSIZE);
	FT_RETURNS(fi_injectdata(ep->fid, buf, len, 0, 0), -FI_EMSGSIZE);
	FT_RETURNS(fi_tinject(ep->fid, buf, len, 0, 0), -FI_EMSGSIZE);
	FT_RETURNS(fi_tinjectdata(ep->fid, buf, len, 0, 0, 0), -FI_EMSGSIZE);
	FT_RETURNS(fi_inject_write(ep->fid, buf, len, 0, 0, 0), -FI_EMSGSIZE);
	FT_RETURNS(fi_inject_writedata(ep->fid, buf, len, 0, 0, 0, 0),
		   -FI_EMSGSIZE);
	FT_RETURNS(
		fi_inject_atomic(ep->fid, buf, len, 0, 0, 0, FI_UINT8, FI_SUM),
		-FI_EMSGSIZE);
	FT_RETURNS(ft_try_send(ep, op), -FI_EMSGSIZE);
	FT_RETURNS(ft_try_write(ep, op), -FI_EMSGSIZE);
	still_works(ep);
}

static void oversized_vector(void)
{
	struct ft_ep *ep = open_looped();
	struct fi_tx_attr *limits = ep->info->tx_attr;
	struct iovec iov[TOO_MANY] = {0};
	struct fi_rma_iov remote[TOO_MANY] = {0};
	struct fi_msg_rma rma = {
		.msg_iov = iov,
		.iov_count = 1,
		.rma_iov = remote,
		.rma_iov_count = limits->rma_iov_limit + 1,
	};
	struct ft_op *op =
		FT_OP(NULL, .iov = iov, .iov_count = limits->iov_limit + 1);

	for (int i = 0; i < 2; i++, op->untagged = true) {
		FT_RETURNS(ft_try_send(ep, op), -FI_EINVAL);
		FT_RETURNS(ft_try_recv(ep, op), -FI_EINVAL);
	}
	FT_RETURNS(ft_try_read(ep, op), -FI_EINVAL);
	FT_RETURNS(ft_try_write(ep, op), -FI_EINVAL);
	FT_RETURNS(fi_writemsg(ep->fid, &rma, 0), -FI_EINVAL);
	FT_RETURNS(fi_readmsg(ep->fid, &rma, 0), -FI_EINVAL);
	still_works(ep);
}

static void impossible_lengths(void)
{
	struct ft_ep *ep = open_looped();
	char bytes[8] = {0};
	struct iovec wraps[] = {{bytes, SIZE_MAX}, {bytes, 2}};
	struct iovec local = {bytes, sizeof(bytes)};

	FT_RETURNS(fi_sendv(ep->fid, wraps, NULL, 2, 0, NULL), -FI_EINVAL);
	/* The target's vector must cover the local one. */
	FT_RETURNS(ft_try_write(ep, FT_OP(NULL, 4, .iov = &local, 1)),
		   -FI_EINVAL);
	FT_RETURNS(ft_try_read(ep, FT_OP(NULL, 7, .iov = &local, 1)),
		   -FI_EINVAL);
	still_works(ep);
}

static void bad_flags(void)
{
	struct ft_ep *ep = open_looped();
	struct fi_context context;

	FT_RETURNS(
		ft_try_send(ep, FT_OP(&context, .flags = FI_COMMIT_COMPLETE)),
		-FI_EBADFLAGS);
	FT_RETURNS(ft_try_recv(ep, FT_OP(&context, .flags = FI_DISCARD)),
		   -FI_EBADFLAGS);
	/* Nothing was claimed under this context. */
	FT_RETURNS(ft_try_recv(ep, FT_OP(&context, .flags = FI_CLAIM)),
		   -FI_EINVAL);
	still_works(ep);
}

static void not_enabled(void)
{
	struct ft_ep *ep = ft_open(.caps = ALL_CAPS, .disabled = true);
	struct fid_ep *bare;

	ft_insert(ep, ft_open(0)->name);
	FT_RETURNS(ft_try_send(ep, FT_OP(NULL, 0)), -FI_EOPBADSTATE);
	FT_RETURNS(ft_try_write(ep, FT_OP(NULL, 0)), -FI_EOPBADSTATE);
	ft_expect_none(&ep->tx);
	FT_OK(fi_enable(ep->fid));
	ft_send_checked(ep, 0, 8, 0);

	FT_OK(fi_endpoint(ep->domain, ep->info, &bare, NULL));
	FT_OK(fi_ep_bind(bare, &ep->tx.fid->fid, FI_TRANSMIT | FI_RECV));
	FT_RETURNS(fi_enable(bare), -FI_ENOAV);
	FT_OK(fi_close(&bare->fid));

	FT_OK(fi_endpoint(ep->domain, ep->info, &bare, NULL));
	FT_OK(fi_ep_bind(bare, &ep->av->fid, 0));
	FT_RETURNS(fi_enable(bare), -FI_ENOCQ);
	FT_OK(fi_close(&bare->fid));
}

static void closing_bound_objects(void)
{
	struct ft_ep *ep = open_looped();

	FT_RETURNS(fi_close(&ep->tx.fid->fid), -FI_EBUSY);
	FT_RETURNS(fi_close(&ep->rx.fid->fid), -FI_EBUSY);
	FT_RETURNS(fi_close(&ep->cntr[FT_SENDS]->fid), -FI_EBUSY);
	FT_RETURNS(fi_close(&ep->av->fid), -FI_EBUSY);
	FT_RETURNS(fi_close(&ep->domain->fid), -FI_EBUSY);
	FT_RETURNS(fi_close(&ep->fabric->fid), -FI_EBUSY);
	still_works(ep);
}

static void close_drops_operations(void)
{
	struct ft_ep *ep = open_looped();
	void *buf = ft_alloc(FT_LONG);

	ft_recv(ep, buf, FT_LONG, .tag = 1);
	ft_send(ep, buf, FT_LONG, 0, FI_MATCH_COMPLETE, .tag = 2);
	ft_send(ep, buf, 8, 0, FI_MATCH_COMPLETE, .tag = 3);
	ft_expect_none(&ep->tx);
	FT_OK(fi_close(&ep->fid->fid));
	ep->fid = NULL;
	ft_expect_none(&ep->tx);
	ft_expect_none(&ep->rx);
}

static void unsupported_calls(void)
{
	struct ft_ep *ep = open_looped();
	struct fi_cq_attr cq_attr = {.format = FI_CQ_FORMAT_TAGGED + 1};
	struct fid_cq *cq;
	size_t value = 0, size = sizeof(value);

	FT_RETURNS(
		fi_getopt(&ep->fid->fid, FI_OPT_ENDPOINT, 999, &value, &size),
		-FI_ENOPROTOOPT);
	FT_RETURNS(fi_setopt(&ep->fid->fid, FI_OPT_ENDPOINT, 999, &value, size),
		   -FI_ENOPROTOOPT);
	FT_CHECK(fi_cq_open(ep->domain, &cq_attr, &cq, NULL) < 0);
	FT_CHECK(fi_ep_bind(ep->fid, &ep->rx.fid->fid, FI_RECV) < 0);
	FT_CHECK(fi_setname(&ep->fid->fid, "fi_smr://late", 14) < 0);
	still_works(ep);
}

static int getinfo_status(struct fi_info *hints)
{
	struct fi_info *info = NULL;
	int ret = fi_getinfo(FT_API, NULL, NULL, 0, hints, &info);

	fi_freeinfo(info);
	fi_freeinfo(hints);
	return ret;
}

#define REFUSED(field, value)                                              \
	do {                                                               \
		struct fi_info *hints = ft_hints(&(struct ft_options){0}); \
		hints->field = value;                                      \
		FT_RETURNS(getinfo_status(hints), -FI_ENODATA);            \
	} while (0)

static void unsupported_hints(void)
{
	FT_OK(getinfo_status(ft_hints(&(struct ft_options){0})));
	REFUSED(caps, FI_MSG | FI_MULTICAST);
	REFUSED(addr_format, FI_SOCKADDR_IB);
	REFUSED(ep_attr->type, FI_EP_SOCK_STREAM);
	REFUSED(tx_attr->inject_size, 1 << 30);
	REFUSED(tx_attr->iov_limit, TOO_MANY);
	REFUSED(tx_attr->op_flags, FI_COMMIT_COMPLETE);
	REFUSED(domain_attr->cq_data_size, 9);
}

static void bad_setting(void)
{
	FT_CHECK(getinfo_status(ft_hints(&(struct ft_options){0})) < 0);
}

static const struct ft_variant bad_settings[] = {
	{"size", "FI_SMR_INJECT_SIZE=4q"},
	{"word", "FI_SMR_METHOD=pigeon"},
	{0},
};

static const struct ft_case cases[] = {
	{FT_CASE(unknown_address), .ranks = 1},
	{FT_CASE(oversized_inject), .ranks = 1},
	{FT_CASE(oversized_vector), .ranks = 1},
	{FT_CASE(impossible_lengths), .ranks = 1},
	{FT_CASE(bad_flags), .ranks = 1},
	{FT_CASE(not_enabled), .ranks = 1},
	{FT_CASE(closing_bound_objects), .ranks = 1},
	{FT_CASE(close_drops_operations), ft_cma_on_off, .ranks = 1},
	{FT_CASE(unsupported_calls), .ranks = 1},
	{FT_CASE(unsupported_hints), .ranks = 1},
	{FT_CASE(bad_setting), bad_settings, .ranks = 1},
};

FT_MAIN(cases)
