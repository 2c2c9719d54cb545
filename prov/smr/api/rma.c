/* SPDX-License-Identifier: BSD-2-Clause */
/* The calls of fi_rma(3). */
#include <rdma/fi_rma.h>

#include "api/fastpath.h"
#include "api/submit.h"
#include "base/log.h"

static bool take_spans(struct smr_request *request,
		       const struct fi_msg_rma *msg)
{
	size_t left = request->len;

	if (!msg->rma_iov_count || msg->rma_iov_count > SMR_IOV_LIMIT)
		return false;
	request->span_count = (uint8_t) msg->rma_iov_count;
	/* The target's vector may be the longer: the local one decides. */
	for (size_t i = 0; i < msg->rma_iov_count; i++) {
		const struct fi_rma_iov *iov = &msg->rma_iov[i];

		request->spans[i] = (struct smr_span){
			iov->addr, MIN(iov->len, left), iov->key};
		left -= request->spans[i].len;
	}
	return !left;
}

static ALWAYS_INLINE bool try_word(struct fid_ep *ep, enum smr_opcode op,
				   const struct fi_msg_rma *msg, uint64_t flags)
{
	const struct iovec *local = msg->msg_iov;

	if (msg->iov_count != 1 || msg->rma_iov_count != 1 || !local ||
	    !local->iov_base || msg->rma_iov->len < local->iov_len)
		return false;
	return smr_ep_fid_try_word(
		smr_ep_fid_of(ep),
		&(struct smr_rma_word){
			.op = op,
			.peer = msg->addr,
			.span = {msg->rma_iov->addr, local->iov_len,
				 msg->rma_iov->key},
			.operand = op == SMR_OP_READ ? NULL : local->iov_base,
			.result = op == SMR_OP_READ ? local->iov_base : NULL,
			.context = msg->context,
			.flags = flags});
}

static ALWAYS_INLINE int describe(struct smr_request *request,
				  enum smr_opcode op,
				  const struct fi_msg_rma *msg, uint64_t flags)
{
	bool reads = op == SMR_OP_READ;
	struct iov_list *local = reads ? &request->result : &request->payload;
	int err;

	smr_request_init(request, op, FI_RMA | (reads ? FI_READ : FI_WRITE),
			 flags & ~(reads ? FI_REMOTE_CQ_DATA : 0));
	err = smr_vector_init(local, msg->msg_iov, msg->iov_count);
	if (err)
		return err;
	request->len = local->len;
	request->addr = msg->addr;
	request->context = msg->context;
	request->data = msg->data;
	if (likely(take_spans(request, msg)))
		return 0;
	SMR_WARN(EP_DATA,
		 "the target's vector needs 1 to %d pieces, which "
		 "together cover the local buffers\n",
		 SMR_IOV_LIMIT);
	return -FI_EINVAL;
}

static ALWAYS_INLINE ssize_t submit(struct fid_ep *ep, enum smr_opcode op,
				    const struct fi_msg_rma *msg,
				    uint64_t flags)
{
	bool reads = op == SMR_OP_READ;
	struct smr_request request;
	int err;

	if (smr_has_mr_cache(ep) &&
	    (reads ? smr_mr_cache_read(smr_ep_fid_of(ep)->ctx, msg, flags) :
		     smr_mr_cache_write(smr_ep_fid_of(ep)->ctx, msg, flags)))
		return 0;
	if (try_word(ep, op, msg, flags))
		return 0;
	err = describe(&request, op, msg, flags);
	return err ? err : smr_ep_fid_send(smr_ep_fid_of(ep), &request);
}

/* A call with one span at the target. */
struct call {
	const struct iovec *iov;
	size_t count;
	fi_addr_t peer;
	uint64_t addr;
	uint64_t key;
	void *context;
	uint64_t data;
};

static ssize_t submit_call(struct fid_ep *ep, enum smr_opcode op,
			   const struct call *call, uint64_t flags)
{
	struct fi_rma_iov target = {call->addr, SIZE_MAX, call->key};
	struct fi_msg_rma msg = {.msg_iov = call->iov,
				 .iov_count = call->count,
				 .addr = call->peer,
				 .rma_iov = &target,
				 .rma_iov_count = 1,
				 .context = call->context,
				 .data = call->data};

	return submit(ep, op, &msg, flags);
}

static uint64_t defaults(struct fid_ep *ep)
{
	return smr_default_flags(&smr_ep_fid_of(ep)->tx);
}

static ssize_t rma_readmsg(struct fid_ep *ep, const struct fi_msg_rma *msg,
			   uint64_t flags)
{
	return submit(ep, SMR_OP_READ, msg,
		      flags | smr_ep_fid_of(ep)->tx.forced);
}

static ssize_t rma_readv(struct fid_ep *ep, const struct iovec *iov,
			 void **desc, size_t count, fi_addr_t peer,
			 uint64_t addr, uint64_t key, void *context)
{
	struct call call = {iov, count, peer, addr, key, context, 0};

	return submit_call(ep, SMR_OP_READ, &call, defaults(ep));
}

static ssize_t rma_read(struct fid_ep *ep, void *buf, size_t len, void *desc,
			fi_addr_t peer, uint64_t addr, uint64_t key,
			void *context)
{
	return rma_readv(ep, &(struct iovec){buf, len}, NULL, 1, peer, addr,
			 key, context);
}

static ssize_t rma_writemsg(struct fid_ep *ep, const struct fi_msg_rma *msg,
			    uint64_t flags)
{
	return submit(ep, SMR_OP_WRITE, msg,
		      flags | smr_ep_fid_of(ep)->tx.forced);
}

static ssize_t rma_writev(struct fid_ep *ep, const struct iovec *iov,
			  void **desc, size_t count, fi_addr_t peer,
			  uint64_t addr, uint64_t key, void *context)
{
	struct call call = {iov, count, peer, addr, key, context, 0};

	return submit_call(ep, SMR_OP_WRITE, &call, defaults(ep));
}

static ssize_t rma_write(struct fid_ep *ep, const void *buf, size_t len,
			 void *desc, fi_addr_t peer, uint64_t addr,
			 uint64_t key, void *context)
{
	return rma_writev(ep, &(struct iovec){(void *) buf, len}, NULL, 1, peer,
			  addr, key, context);
}

static ssize_t rma_writedata(struct fid_ep *ep, const void *buf, size_t len,
			     void *desc, uint64_t data, fi_addr_t peer,
			     uint64_t addr, uint64_t key, void *context)
{
	struct iovec iov = {(void *) buf, len};
	struct call call = {&iov, 1, peer, addr, key, context, data};

	return submit_call(ep, SMR_OP_WRITE, &call,
			   defaults(ep) | FI_REMOTE_CQ_DATA);
}

static ssize_t rma_inject(struct fid_ep *ep, const void *buf, size_t len,
			  fi_addr_t peer, uint64_t addr, uint64_t key)
{
	struct iovec iov = {(void *) buf, len};
	struct call call = {&iov, 1, peer, addr, key, NULL, 0};

	return submit_call(ep, SMR_OP_WRITE, &call, FI_INJECT);
}

static ssize_t rma_injectdata(struct fid_ep *ep, const void *buf, size_t len,
			      uint64_t data, fi_addr_t peer, uint64_t addr,
			      uint64_t key)
{
	struct iovec iov = {(void *) buf, len};
	struct call call = {&iov, 1, peer, addr, key, NULL, data};

	return submit_call(ep, SMR_OP_WRITE, &call,
			   FI_INJECT | FI_REMOTE_CQ_DATA);
}

struct fi_ops_rma smr_rma_ops = {
	.size = sizeof(struct fi_ops_rma),
	.read = rma_read,
	.readv = rma_readv,
	.readmsg = rma_readmsg,
	.write = rma_write,
	.writev = rma_writev,
	.writemsg = rma_writemsg,
	.inject = rma_inject,
	.writedata = rma_writedata,
	.injectdata = rma_injectdata,
};

/* The calls of a domain with FI_HMEM, which read the descriptors. */

static ssize_t hmem_submit(struct fid_ep *ep, enum smr_opcode op,
			   const struct fi_msg_rma *msg, uint64_t flags)
{
	struct smr_request request;
	int err;

	flags |= smr_ep_fid_of(ep)->tx.forced;
	if (!smr_descs_have_device(msg->desc, msg->iov_count))
		return submit(ep, op, msg, flags);
	err = describe(&request, op, msg, flags);
	if (err)
		return err;
	smr_vector_locate(op == SMR_OP_READ ? &request.result :
					      &request.payload,
			  msg->desc);
	return smr_ep_fid_send_hmem(smr_ep_fid_of(ep), &request);
}

static ssize_t hmem_submit_call(struct fid_ep *ep, enum smr_opcode op,
				const struct call *call, void **desc,
				uint64_t flags)
{
	struct fi_rma_iov target = {call->addr, SIZE_MAX, call->key};
	struct fi_msg_rma msg = {call->iov, desc, call->count,	 call->peer,
				 &target,   1,	  call->context, call->data};

	return hmem_submit(ep, op, &msg, defaults(ep) | flags);
}

static ssize_t hmem_readmsg(struct fid_ep *ep, const struct fi_msg_rma *msg,
			    uint64_t flags)
{
	return hmem_submit(ep, SMR_OP_READ, msg, flags);
}

static ssize_t hmem_readv(struct fid_ep *ep, const struct iovec *iov,
			  void **desc, size_t count, fi_addr_t peer,
			  uint64_t addr, uint64_t key, void *context)
{
	struct call call = {iov, count, peer, addr, key, context, 0};

	return hmem_submit_call(ep, SMR_OP_READ, &call, desc, 0);
}

static ssize_t hmem_read(struct fid_ep *ep, void *buf, size_t len, void *desc,
			 fi_addr_t peer, uint64_t addr, uint64_t key,
			 void *context)
{
	return hmem_readv(ep, &(struct iovec){buf, len}, &desc, 1, peer, addr,
			  key, context);
}

static ssize_t hmem_writemsg(struct fid_ep *ep, const struct fi_msg_rma *msg,
			     uint64_t flags)
{
	return hmem_submit(ep, SMR_OP_WRITE, msg, flags);
}

static ssize_t hmem_writev(struct fid_ep *ep, const struct iovec *iov,
			   void **desc, size_t count, fi_addr_t peer,
			   uint64_t addr, uint64_t key, void *context)
{
	struct call call = {iov, count, peer, addr, key, context, 0};

	return hmem_submit_call(ep, SMR_OP_WRITE, &call, desc, 0);
}

static ssize_t hmem_write(struct fid_ep *ep, const void *buf, size_t len,
			  void *desc, fi_addr_t peer, uint64_t addr,
			  uint64_t key, void *context)
{
	return hmem_writev(ep, &(struct iovec){(void *) buf, len}, &desc, 1,
			   peer, addr, key, context);
}

static ssize_t hmem_writedata(struct fid_ep *ep, const void *buf, size_t len,
			      void *desc, uint64_t data, fi_addr_t peer,
			      uint64_t addr, uint64_t key, void *context)
{
	struct iovec iov = {(void *) buf, len};
	struct call call = {&iov, 1, peer, addr, key, context, data};

	return hmem_submit_call(ep, SMR_OP_WRITE, &call, &desc,
				FI_REMOTE_CQ_DATA);
}

struct fi_ops_rma smr_hmem_rma_ops = {
	.size = sizeof(struct fi_ops_rma),
	.read = hmem_read,
	.readv = hmem_readv,
	.readmsg = hmem_readmsg,
	.write = hmem_write,
	.writev = hmem_writev,
	.writemsg = hmem_writemsg,
	.inject = rma_inject,
	.writedata = hmem_writedata,
	.injectdata = rma_injectdata,
};
