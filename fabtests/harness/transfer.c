/* SPDX-License-Identifier: BSD-2-Clause */
#include "transfer.h"

#include <sys/uio.h>

#include "case.h"
#include "payload.h"
#include "side.h"

const size_t ft_sizes[FT_SIZES] = {
	0, 1, 32, 200, 4096, 4097, 20000, 70001, FT_LONG,
};

size_t ft_next_size(size_t len)
{
	size_t power = 256;

	while (power + 1 <= len)
		power *= 2;
	return len < 130 || len >= power - 1 ? len + 1 : power - 1;
}

/* Fills in the defaults; whole stands in for a missing vector. */
static struct ft_op complete_op(const struct ft_op *given, struct iovec *whole)
{
	struct ft_op op = *given;

	*whole = (struct iovec){op.buf, op.len};
	if (!op.iov) {
		op.iov = whole;
		op.iov_count = op.buf ? 1 : 0;
	}
	if (!op.context)
		op.context = op.buf;
	if (!op.silent)
		op.flags |= FI_COMPLETION;
	return op;
}

static ssize_t try_message(struct ft_ep *ep, const struct ft_op *given,
			   bool send)
{
	struct iovec whole;
	struct ft_op op = complete_op(given, &whole);
	struct fi_msg plain = {
		.msg_iov = op.iov,
		.iov_count = op.iov_count,
		.addr = op.peer,
		.context = op.context,
		.data = op.data,
	};
	struct fi_msg_tagged tagged = {
		.msg_iov = op.iov,
		.iov_count = op.iov_count,
		.addr = op.peer,
		.tag = op.tag,
		.ignore = op.ignore,
		.context = op.context,
		.data = op.data,
	};

	if (op.untagged)
		return (send ? fi_sendmsg : fi_recvmsg)(ep->fid, &plain,
							op.flags);
	return (send ? fi_tsendmsg : fi_trecvmsg)(ep->fid, &tagged, op.flags);
}

ssize_t ft_try_send(struct ft_ep *ep, const struct ft_op *op)
{
	return try_message(ep, op, true);
}

ssize_t ft_try_recv(struct ft_ep *ep, const struct ft_op *op)
{
	return try_message(ep, op, false);
}

static ssize_t try_rma(struct ft_ep *ep, const struct ft_op *given, bool write)
{
	struct iovec whole;
	struct ft_op op = complete_op(given, &whole);
	struct fi_rma_iov remote = {op.addr, op.len, op.key};
	struct fi_msg_rma msg = {
		.msg_iov = op.iov,
		.iov_count = op.iov_count,
		.addr = op.peer,
		.rma_iov = &remote,
		.rma_iov_count = 1,
		.context = op.context,
		.data = op.data,
	};

	return (write ? fi_writemsg : fi_readmsg)(ep->fid, &msg, op.flags);
}

ssize_t ft_try_read(struct ft_ep *ep, const struct ft_op *op)
{
	return try_rma(ep, op, false);
}

ssize_t ft_try_write(struct ft_ep *ep, const struct ft_op *op)
{
	return try_rma(ep, op, true);
}

static void post(ssize_t (*attempt)(struct ft_ep *, const struct ft_op *),
		 struct ft_ep *ep, const struct ft_op *op)
{
	ssize_t ret;

	while ((ret = attempt(ep, op)) == -FI_EAGAIN)
		ft_progress();
	ft_check_return(ret, 0, "posting");
}

void ft_transfer_send(struct ft_ep *ep, fi_addr_t peer, size_t len,
		      uint64_t tag)
{
	void *buf = ft_payload(len, tag);

	post(ft_try_send, ep, FT_OP(buf, len, peer, .tag = tag));
	ft_cq_await(&ep->tx, buf, 0);
	ft_payload_free(buf);
}

struct ft_done ft_transfer_recv(struct ft_ep *ep, fi_addr_t peer, size_t len,
				uint64_t tag)
{
	void *buf = ft_alloc(len);
	struct ft_done done;

	post(ft_try_recv, ep, FT_OP(buf, len, peer, .tag = tag));
	done = ft_cq_await(&ep->rx, buf, 0);
	ft_check_equal((int64_t) done.len, (int64_t) len, "the length");
	ft_payload_verify(buf, len, tag);
	ft_payload_free(buf);
	return done;
}

struct ft_ep *ft_meet(struct ft_ep *ep)
{
	for (int i = 1; i < ft_ranks; i++)
		ft_transfer_send(ep, (ft_rank + i) % ft_ranks, 0, FT_FLUSH_TAG);
	for (int i = 1; i < ft_ranks; i++)
		ft_transfer_recv(ep, FI_ADDR_UNSPEC, 0, FT_FLUSH_TAG);
	ft_side_barrier(FT_DRIVING);
	ft_side_barrier(FT_IDLE);
	return ep;
}

void ft_split(struct iovec *iov, size_t count, void *buf, size_t len,
	      uint64_t *random)
{
	char *at = buf;

	for (size_t i = 0; i < count; i++) {
		size_t piece = ft_random(random) % (len + 1);

		if (i == count - 1)
			piece = len;
		else if (ft_random(random) % 8 == 0)
			piece = 0;
		iov[i] = (struct iovec){at, piece};
		at += piece;
		len -= piece;
	}
}

void ft_require_cma(void)
{
	/* The ranks were forked, so a variable has one address in all. */
	int copy;
	struct iovec local = {&copy, sizeof(copy)};
	struct iovec remote = {&ft_rank, sizeof(ft_rank)};
	pid_t next = ft_pid((ft_rank + 1) % ft_ranks);

	ft_side_barrier(FT_IDLE);
	if (ft_hosts > 1)
		ft_skip("CMA does not reach another host");
	if (process_vm_readv(next, &local, 1, &remote, 1, 0) < 0)
		ft_skip("the kernel refuses process_vm_readv between ranks");
}
