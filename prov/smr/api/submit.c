/* SPDX-License-Identifier: BSD-2-Clause */
#include "api/submit.h"

#include <inttypes.h>
#include <limits.h>
#include <rdma/fi_trigger.h>

#include "api/cm.h"
#include "core/post.h"
#include "core/send.h"
#include "core/trigger.h"

static int refuse(int err, const char *reason)
{
	SMR_WARN(EP_DATA, "%s\n", reason);
	return err;
}

static int check(const struct smr_ep_fid *ep_fid, uint64_t direction)
{
	int err;

	if (!(ep_fid->directions & direction))
		return refuse(-FI_EOPNOTSUPP,
			      direction == FI_TRANSMIT ?
				      "a receive context cannot transmit" :
				      "post receives to the receive context");
	if (ep_fid->is_disabled)
		return refuse(-FI_EOPBADSTATE, "the context is not enabled; "
					       "call fi_enable first");
	err = smr_ep_ctx_check(ep_fid->ctx);
	if (!err && ep_fid->ep && ep_fid->ep->cm)
		err = smr_cm_check(ep_fid->ep->cm, direction);
	return err;
}

static int read_threshold(const struct smr_ep *ep,
			  const struct fi_triggered_context *context,
			  struct smr_threshold *threshold)
{
	struct fid_cntr *fid;
	struct smr_cntr *cntr;
	int err;

	if (!ep || !(ep->caps & FI_TRIGGER))
		return refuse(-FI_EBADFLAGS, "FI_TRIGGER needs an endpoint "
					     "with that capability");
	if (context && context->event_type != FI_TRIGGER_THRESHOLD)
		return refuse(-FI_ENOSYS, "the only trigger is "
					  "FI_TRIGGER_THRESHOLD");
	fid = context ? context->trigger.threshold.cntr : NULL;
	if (!fid || fid->fid.fclass != FI_CLASS_CNTR)
		return refuse(-FI_EINVAL,
			      "FI_TRIGGER needs a struct "
			      "fi_triggered_context with a counter");
	cntr = owner_of(fid, struct smr_cntr, fid);
	*threshold = (struct smr_threshold){
		&cntr->counter, context->trigger.threshold.threshold};
	err = smr_member_check_pair(&ep->member, &cntr->member);
	/* Waiting on the counter must also progress what it triggers. */
	return err ? err :
		     smr_waiter_adopt(&cntr->waiter, &ep->member.domain->ctxs);
}

/* Leaves the threshold without a counter unless the call is triggered. */
static int admit(const struct smr_ep_fid *ep_fid, uint64_t direction,
		 uint64_t flags, const void *context,
		 struct smr_threshold *threshold)
{
	int err = check(ep_fid, direction);

	threshold->counter = NULL;
	if (err || !(flags & FI_TRIGGER))
		return err;
	return read_threshold(ep_fid->ep, context, threshold);
}

static int send_now(struct smr_ep_ctx *ctx, const struct smr_request *request)
{
	return smr_send_dgram_drop(ctx, request, smr_send(ctx, request));
}

static ssize_t send_with_checks(struct smr_ep_fid *ep_fid,
				struct smr_request *request)
{
	struct smr_threshold threshold;
	struct smr_lock *held;
	int err = admit(ep_fid, FI_TRANSMIT, request->flags, request->context,
			&threshold);

	if (err)
		return err;
	if (ep_fid->ep->cm)
		request->addr = SMR_CM_PEER;
	held = smr_lock(ep_fid->ctx->lock);
	err = threshold.counter ?
		      smr_trigger_send(ep_fid->ctx, threshold, request) :
		      send_now(ep_fid->ctx, request);
	smr_unlock(held);
	return err;
}

static ssize_t recv_with_checks(struct smr_ep_fid *ep_fid,
				const struct smr_recv_request *request)
{
	struct smr_threshold threshold;
	struct smr_lock *held;
	int err = admit(ep_fid, FI_RECV, request->flags, request->context,
			&threshold);

	if (err)
		return err;
	held = smr_lock(ep_fid->ctx->lock);
	err = threshold.counter ?
		      smr_trigger_recv(ep_fid->ctx, threshold, request) :
		      smr_recv_post(ep_fid->ctx, request);
	smr_unlock(held);
	return err;
}

int smr_vector_init(struct iov_list *list, const struct iovec *iov,
		    size_t count)
{
	if ((iov || !count) && iov_list_init(list, iov, count) &&
	    list->len <= SSIZE_MAX)
		return 0;
	SMR_WARN(EP_DATA,
		 "a vector has at most %d buffers and SSIZE_MAX bytes; split "
		 "the operation\n",
		 SMR_IOV_LIMIT);
	return -FI_EINVAL;
}

void smr_vector_locate(struct iov_list *list, void *const *desc)
{
	for (size_t i = 0; desc && i < list->count; i++)
		if (list->iov[i].iov_len)
			list->devices[i] = smr_desc_device(desc[i]);
}

static ssize_t refuse_flags(uint64_t flags)
{
	SMR_WARN(EP_DATA, "flags %#" PRIx64 " are not supported on this call\n",
		 flags);
	return -FI_EBADFLAGS;
}

ssize_t smr_ep_fid_send(struct smr_ep_fid *ep_fid, struct smr_request *request)
{
	uint64_t refused =
		(smr_request_is_access(request) ? 0 : FI_COMMIT_COMPLETE) |
		FI_MULTICAST;
	struct smr_ep_ctx *ctx = ep_fid->ctx;
	size_t most = request->flags & FI_INJECT && request->op < SMR_OP_READ ?
			      ctx->config.inject_size :
			      SSIZE_MAX;
	struct smr_lock *held;
	int err;

	if (unlikely(request->flags & refused))
		return refuse_flags(request->flags & refused);
	if (unlikely(request->len > most)) {
		SMR_WARN(EP_DATA,
			 "%zu bytes exceed this call's limit of %zu; send more "
			 "than the inject size without injecting\n",
			 request->len, most);
		return -FI_EMSGSIZE;
	}
	if (unlikely(request->flags & FI_TRIGGER ||
		     ep_fid->slowpaths & FI_TRANSMIT))
		return send_with_checks(ep_fid, request);
	held = smr_lock(ctx->lock);
	err = smr_send(ctx, request);
	smr_unlock(held);
	return err;
}

/* An inject is copied now, while a failure can still be returned. */
NOINLINE ssize_t smr_ep_fid_send_hmem(struct smr_ep_fid *ep_fid,
				      struct smr_request *request)
{
	uint8_t space[SMR_INJECT_MAX];
	struct smr_request staged;

	if (iov_is_host(&request->payload) || !(request->flags & FI_INJECT) ||
	    request->len > ep_fid->ctx->config.inject_size)
		return smr_ep_fid_send(ep_fid, request);
	if (!smr_request_stage(&staged, space, request))
		return -SMR_ECOPY;
	return smr_ep_fid_send(ep_fid, &staged);
}

static uint64_t bad_recv_flags(const struct smr_recv_request *request)
{
	uint64_t probe = request->flags & (FI_PEEK | FI_CLAIM | FI_DISCARD);

	if (probe == FI_DISCARD || probe == (FI_PEEK | FI_CLAIM | FI_DISCARD))
		return probe;
	if (request->flags & FI_MULTI_RECV &&
	    (probe || request->buffer.count != 1))
		return FI_MULTI_RECV;
	return 0;
}

ssize_t smr_ep_fid_recv(struct smr_ep_fid *ep_fid,
			const struct smr_recv_request *request)
{
	struct smr_lock *held;
	int err;

	if (unlikely(bad_recv_flags(request)))
		return refuse_flags(bad_recv_flags(request));
	if (unlikely(request->flags & FI_TRIGGER ||
		     ep_fid->slowpaths & FI_RECV))
		return recv_with_checks(ep_fid, request);
	held = smr_lock(ep_fid->ctx->lock);
	err = smr_recv_post(ep_fid->ctx, request);
	smr_unlock(held);
	return err;
}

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
	if (likely(!smr_ep_fid_of(ep)->ctx->hmem))
		return smr_ep_fid_send(smr_ep_fid_of(ep), &request);
	smr_vector_locate(&request.payload, msg->desc);
	return smr_ep_fid_send_hmem(smr_ep_fid_of(ep), &request);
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
	if (unlikely(smr_ep_fid_of(ep)->ctx->hmem))
		smr_vector_locate(&request.buffer, msg->desc);
	request.op = op;
	request.flags = flags;
	request.addr = msg->addr;
	request.context = msg->context;
	request.tag = msg->tag;
	request.ignore = msg->ignore;
	return smr_ep_fid_recv(smr_ep_fid_of(ep), &request);
}
