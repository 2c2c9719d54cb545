/* SPDX-License-Identifier: BSD-2-Clause */
/* The calls of fi_tagged(3). */
#include "api/message.h"

#define SEND(slot_flags, cq_data, op_context, is_inject)                 \
	((struct smr_send_call){                                         \
		{SMR_OP_TAGGED, (slot_flags), buf, len, tag, (cq_data)}, \
		addr,                                                    \
		(op_context),                                            \
		(is_inject)})

/* clang-format off */
SMR_DEFINE_SEND(tagged_inject,
	(struct fid_ep *ep, const void *buf, size_t len, fi_addr_t addr,
	 uint64_t tag),
	(ep, buf, len, addr, tag),
	SEND(0, 0, NULL, true))

SMR_DEFINE_SEND(tagged_injectdata,
	(struct fid_ep *ep, const void *buf, size_t len, uint64_t data,
	 fi_addr_t addr, uint64_t tag),
	(ep, buf, len, data, addr, tag),
	SEND(SMR_SLOT_CQ_DATA, data, NULL, true))

SMR_DEFINE_SEND_WITH_DESC(tagged, send,
	(struct fid_ep *ep, const void *buf, size_t len, void *desc,
	 fi_addr_t addr, uint64_t tag, void *context),
	(ep, buf, len, desc, addr, tag, context),
	SEND(0, 0, context, false))

SMR_DEFINE_SEND_WITH_DESC(tagged, senddata,
	(struct fid_ep *ep, const void *buf, size_t len, void *desc,
	 uint64_t data, fi_addr_t addr, uint64_t tag, void *context),
	(ep, buf, len, desc, data, addr, tag, context),
	SEND(SMR_SLOT_CQ_DATA, data, context, false))

SMR_DEFINE_RECV(tagged,
	(struct fid_ep *ep, void *buf, size_t len, void *desc, fi_addr_t addr,
	 uint64_t tag, uint64_t ignore, void *context),
	(ep, buf, len, desc, addr, tag, ignore, context),
	((struct smr_fast_recv){SMR_OP_TAGGED, buf, len, addr, tag, ignore,
				 context}))
/* clang-format on */

static ssize_t tagged_sendmsg(struct fid_ep *ep,
			      const struct fi_msg_tagged *msg, uint64_t flags)
{
	return smr_message_send(ep, SMR_OP_TAGGED, msg,
				flags | smr_ep_fid_of(ep)->tx.forced);
}

static ssize_t tagged_sendv(struct fid_ep *ep, const struct iovec *iov,
			    void **desc, size_t count, fi_addr_t addr,
			    uint64_t tag, void *context)
{
	struct fi_msg_tagged msg = {iov, desc, count, addr, tag, 0, context, 0};

	return tagged_sendmsg(ep, &msg, smr_ep_fid_of(ep)->tx.op_flags);
}

static ssize_t tagged_recvmsg(struct fid_ep *ep,
			      const struct fi_msg_tagged *msg, uint64_t flags)
{
	return smr_message_recv(ep, SMR_OP_TAGGED, msg,
				flags | smr_ep_fid_of(ep)->rx.forced);
}

static ssize_t tagged_recvv(struct fid_ep *ep, const struct iovec *iov,
			    void **desc, size_t count, fi_addr_t addr,
			    uint64_t tag, uint64_t ignore, void *context)
{
	struct fi_msg_tagged msg = {iov, desc,	 count,	  addr,
				    tag, ignore, context, 0};

	return tagged_recvmsg(ep, &msg, smr_ep_fid_of(ep)->rx.op_flags);
}

struct fi_ops_tagged smr_tagged_ops[SMR_CALL_TABLES] =
	SMR_MESSAGE_TABLES(tagged);

struct fi_ops_tagged smr_hmem_tagged_ops[SMR_CALL_TABLES] =
	SMR_HMEM_MESSAGE_TABLES(tagged);
