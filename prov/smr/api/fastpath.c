/* SPDX-License-Identifier: BSD-2-Clause */
#include "api/fastpath.h"

ssize_t smr_message_send(struct fid_ep *ep, uint8_t op,
			 const struct fi_msg_tagged *msg, uint64_t flags)
{
	struct smr_request request;
	int err;

	smr_request_init(&request, op, smr_send_kind(op), flags);
	err = smr_vector_init(&request.payload, msg->msg_iov, msg->iov_count);
	if (err)
		return err;
	request.addr = msg->addr;
	request.context = msg->context;
	request.tag = msg->tag;
	request.data = flags & FI_REMOTE_CQ_DATA ? msg->data : 0;
	request.len = request.payload.len;
	return smr_ep_fid_send(smr_ep_fid_of(ep), &request);
}

ssize_t smr_message_recv(struct fid_ep *ep, uint8_t op,
			 const struct fi_msg_tagged *msg, uint64_t flags)
{
	/* A peek and a discard ignore the buffers, which may be junk. */
	size_t count = flags & (FI_PEEK | FI_DISCARD) ? 0 : msg->iov_count;
	struct smr_recv_request request;
	int err = smr_vector_init(&request.buffer, msg->msg_iov, count);

	if (err)
		return err;
	request.op = op;
	request.flags = flags;
	request.addr = msg->addr;
	request.context = msg->context;
	request.tag = msg->tag;
	request.ignore = msg->ignore;
	return smr_ep_fid_recv(smr_ep_fid_of(ep), &request);
}
