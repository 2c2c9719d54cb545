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
	    smr_try_inline_send(ep, true, call, true))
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

static inline ssize_t smr_send_with_desc(struct fid_ep *ep, void *desc,
					 struct smr_send_call call)
{
	struct iovec iov = {(void *) call.message.buf, call.message.len};
	struct fi_msg_tagged msg = {.msg_iov = &iov,
				    .desc = &desc,
				    .iov_count = 1,
				    .addr = call.addr,
				    .tag = call.message.tag,
				    .context = call.context,
				    .data = call.message.data};

	return smr_message_send(
		ep, call.message.op, &msg,
		smr_default_flags(&smr_ep_fid_of(ep)->tx) |
			(call.message.flags ? FI_REMOTE_CQ_DATA : 0));
}

static inline ssize_t smr_recv_with_desc(struct fid_ep *ep, void *desc,
					 struct smr_fast_recv call)
{
	struct iovec iov = {call.buf, call.len};
	struct fi_msg_tagged msg = {.msg_iov = &iov,
				    .desc = &desc,
				    .iov_count = 1,
				    .addr = call.addr,
				    .tag = call.tag,
				    .ignore = call.ignore,
				    .context = call.context};

	return smr_message_recv(ep, call.op, &msg,
				smr_default_flags(&smr_ep_fid_of(ep)->rx));
}

static inline ssize_t smr_recv_slow(struct fid_ep *ep,
				    struct smr_fast_recv call)
{
	return smr_recv_with_desc(ep, NULL, call);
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

/* Defines family_name_hmem(), which passes a host buffer to the usual call. */
#define SMR_DEFINE_HMEM(family, name, kind, params, args, call)                \
	static NOINLINE ssize_t family##_##name##_device params                \
	{                                                                      \
		return smr_##kind##_with_desc(ep, desc, call);                 \
	}                                                                      \
	static ssize_t family##_##name##_hmem params                           \
	{                                                                      \
		const struct fi_ops_##family *usual =                          \
			&smr_##family##_ops[smr_ep_fid_of(ep)->calls];         \
                                                                               \
		return smr_desc_device(desc) ? family##_##name##_device args : \
					       usual->name args;               \
	}

/* For the calls that take a descriptor. */
#define SMR_DEFINE_SEND_WITH_DESC(family, name, params, args, call) \
	SMR_DEFINE_SEND(family##_##name, params, args, call)        \
	SMR_DEFINE_HMEM(family, name, send, params, args, call)

#define SMR_DEFINE_RECV(family, params, args, call)              \
	SMR_DEFINE_CALL(family##_recv, recv, params, args, call) \
	SMR_DEFINE_HMEM(family, recv, recv, params, args, call)

#define SMR_MESSAGE_CALLS(family, recv_suffix, send_suffix, inject_suffix)   \
	{                                                                    \
		.size = sizeof(struct fi_ops_##family),                      \
		.recv = family##_recv##recv_suffix, .recvv = family##_recvv, \
		.recvmsg = family##_recvmsg,                                 \
		.send = family##_send##send_suffix, .sendv = family##_sendv, \
		.sendmsg = family##_sendmsg,                                 \
		.inject = family##_inject##inject_suffix,                    \
		.senddata = family##_senddata##send_suffix,                  \
		.injectdata = family##_injectdata##inject_suffix             \
	}

/* The tables of either family, in the order of enum smr_call_table. */
#define SMR_MESSAGE_TABLES(family)                                            \
	{                                                                     \
		SMR_MESSAGE_CALLS(family, , , ),                              \
			SMR_MESSAGE_CALLS(family, _locked, _locked, _locked), \
			SMR_MESSAGE_CALLS(family, _locked, _connected,        \
					  _connected)                         \
	}

/* The same with FI_HMEM. An inject has no descriptor, so it is host memory. */
#define SMR_HMEM_MESSAGE_TABLES(family)                                     \
	{                                                                   \
		SMR_MESSAGE_CALLS(family, _hmem, _hmem, ),                  \
			SMR_MESSAGE_CALLS(family, _hmem, _hmem, _locked),   \
			SMR_MESSAGE_CALLS(family, _hmem, _hmem, _connected) \
	}

#endif
