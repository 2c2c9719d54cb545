/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef SMR_API_FASTPATH_H
#define SMR_API_FASTPATH_H

/* What the calls of fi_msg(3) and fi_tagged(3) have in common. */

#include <rdma/fi_tagged.h>

#include "api/ep_fid.h"
#include "shm/send.h"

/* Untagged calls pass a tag of 0. The flags are final. */
ssize_t smr_message_send(struct fid_ep *ep, uint8_t op,
			 const struct fi_msg_tagged *msg, uint64_t flags);
ssize_t smr_message_recv(struct fid_ep *ep, uint8_t op,
			 const struct fi_msg_tagged *msg, uint64_t flags);

/* One buffer to send, as the calls without a vector describe it. */
struct smr_send_call {
	struct smr_fast_message message;
	fi_addr_t addr;
	void *context;
	bool inject;
};

static inline uint64_t smr_send_kind(uint8_t op)
{
	return FI_SEND | (op == SMR_OP_TAGGED ? FI_TAGGED : FI_MSG);
}

static ALWAYS_INLINE void smr_send_complete(struct smr_cqueue *queue,
					    struct smr_send_call call)
{
	union smr_completion *done = smr_cqueue_next(queue);

	done->entry = (struct fi_cq_tagged_entry){
		.op_context = call.context,
		.flags = smr_send_kind(call.message.op)};
	done->source = FI_ADDR_NOTAVAIL;
	done->error = 0;
}

/*
 * Gives the connection to notify, or NULL if it has done nothing. A wide
 * message is one of several slots.
 */
static ALWAYS_INLINE struct smr_conn *
smr_send_fast_on(struct smr_ep_fid *ep_fid, struct smr_send_call call,
		 bool multislot)
{
	size_t limit = call.inject ? ep_fid->fast_inject_limit :
				     ep_fid->fast_send_limit;
	struct smr_ep_ctx *ctx = ep_fid->ctx;
	struct smr_conn *conn;

	if (multislot ? limit <= SMR_SLOT_BODY : call.message.len >= limit)
		return NULL;
	conn = smr_send_fast_conn(ctx, call.addr);
	if (unlikely(!conn ||
		     (!call.inject && !smr_cqueue_has_room(ctx->tx_cq))))
		return NULL;
	if (!multislot)
		smr_send_fast(conn, call.message);
	else if (!smr_send_multislot(conn, call.message))
		return NULL;
	if (!call.inject)
		smr_send_complete(ctx->tx_cq, call);
	return conn;
}

/* True if it has done the work of the call. */
static ALWAYS_INLINE bool smr_try_width(struct fid_ep *ep, bool locked,
					struct smr_send_call call,
					bool multislot)
{
	struct smr_ep_fid *ep_fid = smr_ep_fid_of(ep);
	struct smr_lock *held = smr_lock(locked ? ep_fid->ctx->lock : NULL);
	struct smr_conn *conn = smr_send_fast_on(ep_fid, call, multislot);

	if (likely(conn))
		smr_link_notify(&conn->link);
	smr_unlock(held);
	return conn;
}

static ALWAYS_INLINE bool smr_try_send(struct fid_ep *ep, bool locked,
				       struct smr_send_call call)
{
	/* The test spares a longer message the lock. */
	return (!locked || call.message.len <= SMR_SLOT_BODY) &&
	       smr_try_width(ep, locked, call, false);
}

static ALWAYS_INLINE ssize_t smr_send_slow(struct fid_ep *ep,
					   struct smr_send_call call)
{
	struct smr_ep_fid *ep_fid = smr_ep_fid_of(ep);
	struct smr_request request;

	if (call.message.len > SMR_SLOT_BODY &&
	    call.message.len <= ep_fid->ctx->config.inject_size &&
	    smr_try_width(ep, true, call, true))
		return 0;
	smr_request_init(&request, call.message.op,
			 smr_send_kind(call.message.op),
			 (call.inject ? ep_fid->inject_flags :
					smr_default_flags(&ep_fid->tx)) |
				 (call.message.flags ? FI_REMOTE_CQ_DATA : 0));
	request.addr = call.addr;
	request.context = call.context;
	request.tag = call.message.tag;
	request.data = call.message.data;
	request.len = call.message.len;
	iov_list_single(&request.payload, (void *) call.message.buf,
			request.len);
	return smr_ep_fid_send(ep_fid, &request);
}

/* True if it has done the work of the call. */
static ALWAYS_INLINE bool smr_try_recv(struct fid_ep *ep, bool locked,
				       struct smr_fast_recv call)
{
	struct smr_ep_fid *ep_fid = smr_ep_fid_of(ep);
	struct smr_lock *held = smr_lock(locked ? ep_fid->ctx->lock : NULL);
	bool posted = ep_fid->fast_recvs && smr_recv_fast(ep_fid->ctx, call);

	smr_unlock(held);
	return posted;
}

static inline ssize_t smr_recv_slow(struct fid_ep *ep,
				    struct smr_fast_recv call)
{
	struct iovec iov = {call.buf, call.len};
	struct fi_msg_tagged msg = {.msg_iov = &iov,
				    .iov_count = 1,
				    .addr = call.addr,
				    .tag = call.tag,
				    .ignore = call.ignore,
				    .context = call.context};

	return smr_message_recv(ep, call.op, &msg,
				smr_default_flags(&smr_ep_fid_of(ep)->rx));
}

/*
 * Defines name() and name_locked() for a call that has a fast path. The slow
 * path is a function of the same signature, so reaching it costs the fast one
 * no stack frame.
 */
#define SMR_DEFINE_CALL(name, kind, params, args, call)          \
	static NOINLINE ssize_t name##_slow params               \
	{                                                        \
		return smr_##kind##_slow(ep, call);              \
	}                                                        \
	static ssize_t name params                               \
	{                                                        \
		return likely(smr_try_##kind(ep, false, call)) ? \
			       0 :                               \
			       name##_slow args;                 \
	}                                                        \
	static ssize_t name##_locked params                      \
	{                                                        \
		return likely(smr_try_##kind(ep, true, call)) ?  \
			       0 :                               \
			       name##_slow args;                 \
	}

/* The table of either family, with or without the lock. */
#define SMR_MESSAGE_CALLS(family, suffix)                                   \
	{                                                                   \
		.size = sizeof(struct fi_ops_##family),                     \
		.recv = family##_recv##suffix, .recvv = family##_recvv,     \
		.recvmsg = family##_recvmsg, .send = family##_send##suffix, \
		.sendv = family##_sendv, .sendmsg = family##_sendmsg,       \
		.inject = family##_inject##suffix,                          \
		.senddata = family##_senddata##suffix,                      \
		.injectdata = family##_injectdata##suffix                   \
	}

#endif
