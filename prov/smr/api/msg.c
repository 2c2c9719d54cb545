/* SPDX-License-Identifier: BSD-2-Clause */
/* The calls of fi_msg(3). */
#include "api/message.h"

#define SEND(slot_flags, cq_data, op_context, is_inject)            \
	((struct smr_send_call){                                    \
		{SMR_OP_MSG, (slot_flags), buf, len, 0, (cq_data)}, \
		addr,                                               \
		(op_context),                                       \
		(is_inject)})

/* clang-format off */
SMR_DEFINE_SEND(msg_inject,
	(struct fid_ep *ep, const void *buf, size_t len, fi_addr_t addr),
	(ep, buf, len, addr),
	SEND(0, 0, NULL, true))

SMR_DEFINE_SEND(msg_injectdata,
	(struct fid_ep *ep, const void *buf, size_t len, uint64_t data,
	 fi_addr_t addr),
	(ep, buf, len, data, addr),
	SEND(SMR_SLOT_CQ_DATA, data, NULL, true))

SMR_DEFINE_SEND_WITH_DESC(msg, send,
	(struct fid_ep *ep, const void *buf, size_t len, void *desc,
	 fi_addr_t addr, void *context),
	(ep, buf, len, desc, addr, context),
	SEND(0, 0, context, false))

SMR_DEFINE_SEND_WITH_DESC(msg, senddata,
	(struct fid_ep *ep, const void *buf, size_t len, void *desc,
	 uint64_t data, fi_addr_t addr, void *context),
	(ep, buf, len, desc, data, addr, context),
	SEND(SMR_SLOT_CQ_DATA, data, context, false))

SMR_DEFINE_RECV(msg,
	(struct fid_ep *ep, void *buf, size_t len, void *desc, fi_addr_t addr,
	 void *context),
	(ep, buf, len, desc, addr, context),
	((struct smr_fast_recv){SMR_OP_MSG, buf, len, addr, 0, 0, context}))
/* clang-format on */

static struct fi_msg_tagged untagged(const struct fi_msg *msg)
{
	return (struct fi_msg_tagged){.msg_iov = msg->msg_iov,
				      .desc = msg->desc,
				      .iov_count = msg->iov_count,
				      .addr = msg->addr,
				      .context = msg->context,
				      .data = msg->data};
}

static ssize_t msg_sendmsg(struct fid_ep *ep, const struct fi_msg *msg,
			   uint64_t flags)
{
	struct fi_msg_tagged tagged = untagged(msg);

	return smr_message_send(ep, SMR_OP_MSG, &tagged,
				flags | smr_ep_fid_of(ep)->tx.forced);
}

static ssize_t msg_sendv(struct fid_ep *ep, const struct iovec *iov,
			 void **desc, size_t count, fi_addr_t addr,
			 void *context)
{
	struct fi_msg msg = {iov, desc, count, addr, context, 0};

	return msg_sendmsg(ep, &msg, smr_ep_fid_of(ep)->tx.op_flags);
}

static ssize_t msg_recvmsg(struct fid_ep *ep, const struct fi_msg *msg,
			   uint64_t flags)
{
	struct fi_msg_tagged tagged = untagged(msg);

	return smr_message_recv(ep, SMR_OP_MSG, &tagged,
				flags | smr_ep_fid_of(ep)->rx.forced);
}

static ssize_t msg_recvv(struct fid_ep *ep, const struct iovec *iov,
			 void **desc, size_t count, fi_addr_t addr,
			 void *context)
{
	struct fi_msg msg = {iov, desc, count, addr, context, 0};

	return msg_recvmsg(ep, &msg, smr_ep_fid_of(ep)->rx.op_flags);
}

struct fi_ops_msg smr_msg_ops[SMR_CALL_TABLES] = SMR_MESSAGE_TABLES(msg);

struct fi_ops_msg smr_hmem_msg_ops[SMR_CALL_TABLES] =
	SMR_HMEM_MESSAGE_TABLES(msg);
