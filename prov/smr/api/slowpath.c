/* SPDX-License-Identifier: BSD-2-Clause */
#include "api/slowpath.h"

#include <rdma/fi_trigger.h>

#include "api/cm.h"
#include "base/log.h"
#include "core/trigger.h"
#include "shm/send.h"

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
	if (ep_fid->dormant)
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
	/* Whoever waits on the counter must also drive what it releases. */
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

ssize_t smr_slowpath_send(struct smr_ep_fid *ep_fid,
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

ssize_t smr_slowpath_recv(struct smr_ep_fid *ep_fid,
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

/* Defines a call that passes the one peer on to the call with a fast path. */
#define PIN(family, call, params, args)                      \
	static ssize_t family##_##call params                \
	{                                                    \
		bool locked = smr_ep_fid_of(ep)->ctx->lock;  \
                                                             \
		return smr_##family##_ops[locked].call args; \
	}

/* clang-format off */
PIN(msg, inject,
	(struct fid_ep *ep, const void *buf, size_t len, fi_addr_t addr),
	(ep, buf, len, SMR_CM_PEER))
PIN(msg, injectdata,
	(struct fid_ep *ep, const void *buf, size_t len, uint64_t data,
	 fi_addr_t addr),
	(ep, buf, len, data, SMR_CM_PEER))
PIN(msg, send,
	(struct fid_ep *ep, const void *buf, size_t len, void *desc,
	 fi_addr_t addr, void *context),
	(ep, buf, len, desc, SMR_CM_PEER, context))
PIN(msg, senddata,
	(struct fid_ep *ep, const void *buf, size_t len, void *desc,
	 uint64_t data, fi_addr_t addr, void *context),
	(ep, buf, len, desc, data, SMR_CM_PEER, context))
PIN(tagged, inject,
	(struct fid_ep *ep, const void *buf, size_t len, fi_addr_t addr,
	 uint64_t tag),
	(ep, buf, len, SMR_CM_PEER, tag))
PIN(tagged, injectdata,
	(struct fid_ep *ep, const void *buf, size_t len, uint64_t data,
	 fi_addr_t addr, uint64_t tag),
	(ep, buf, len, data, SMR_CM_PEER, tag))
PIN(tagged, send,
	(struct fid_ep *ep, const void *buf, size_t len, void *desc,
	 fi_addr_t addr, uint64_t tag, void *context),
	(ep, buf, len, desc, SMR_CM_PEER, tag, context))
PIN(tagged, senddata,
	(struct fid_ep *ep, const void *buf, size_t len, void *desc,
	 uint64_t data, fi_addr_t addr, uint64_t tag, void *context),
	(ep, buf, len, desc, data, SMR_CM_PEER, tag, context))
/* clang-format on */

static struct fi_ops_msg pinned_msg_ops[2];
static struct fi_ops_tagged pinned_tagged_ops[2];

#define PIN_TABLE(family, locked)                                             \
	do {                                                                  \
		struct fi_ops_##family *ops = &pinned_##family##_ops[locked]; \
                                                                              \
		*ops = smr_##family##_ops[locked];                            \
		ops->inject = family##_inject;                                \
		ops->injectdata = family##_injectdata;                        \
		ops->send = family##_send;                                    \
		ops->senddata = family##_senddata;                            \
	} while (0)

static void fill_tables(void)
{
	for (int locked = 0; locked < 2; locked++) {
		PIN_TABLE(msg, locked);
		PIN_TABLE(tagged, locked);
	}
}

void smr_slowpath_pin_calls(struct smr_ep_fid *ep_fid)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, fill_tables);
	ep_fid->fid.msg = &pinned_msg_ops[!!ep_fid->ctx->lock];
	ep_fid->fid.tagged = &pinned_tagged_ops[!!ep_fid->ctx->lock];
}
