/* SPDX-License-Identifier: BSD-2-Clause */
/* What the calls of fi_msg(3) and fi_tagged(3) have in common. */
#ifndef SMR_API_MESSAGE_H
#define SMR_API_MESSAGE_H

#include "api/fastpath.h"
#include "api/submit.h"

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

#define SMR_DEFINE_SEND(name, params, args, call)       \
	SMR_DEFINE_CALL(name, send, params, args, call) \
	static ssize_t name##_connected params          \
	{                                               \
		addr = SMR_CM_PEER;                     \
		return name##_locked args;              \
	}

#define SMR_MESSAGE_CALLS(family, recv_suffix, suffix)                       \
	{                                                                    \
		.size = sizeof(struct fi_ops_##family),                      \
		.recv = family##_recv##recv_suffix, .recvv = family##_recvv, \
		.recvmsg = family##_recvmsg, .send = family##_send##suffix,  \
		.sendv = family##_sendv, .sendmsg = family##_sendmsg,        \
		.inject = family##_inject##suffix,                           \
		.senddata = family##_senddata##suffix,                       \
		.injectdata = family##_injectdata##suffix                    \
	}

/* The tables of either family, in the order of enum smr_call_table. */
#define SMR_MESSAGE_TABLES(family)                                     \
	{                                                              \
		SMR_MESSAGE_CALLS(family, , ),                         \
			SMR_MESSAGE_CALLS(family, _locked, _locked),   \
			SMR_MESSAGE_CALLS(family, _locked, _connected) \
	}

#endif
