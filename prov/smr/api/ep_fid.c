/* SPDX-License-Identifier: BSD-2-Clause */
#include "api/ep_fid.h"

#include <inttypes.h>
#include <limits.h>

#include "api/alias.h"
#include "api/compat.h"
#include "api/ep.h"
#include "api/nosys.h"
#include "api/slowpath.h"
#include "base/log.h"
#include "base/settings.h"
#include "core/mpich.h"
#include "core/trigger.h"
#include "shm/send.h"

#define TX_DEFAULT_FLAGS \
	(FI_COMPLETION | FI_INJECT | FI_TRIGGER | SMR_COMPLETION_LEVELS)
#define RX_DEFAULT_FLAGS (FI_COMPLETION | FI_MULTI_RECV | FI_TRIGGER)

/* A level at which a message must wait for the receiver's answer. */
#define AWAITED_LEVELS (FI_DELIVERY_COMPLETE | FI_MATCH_COMPLETE)

static ssize_t ep_fid_cancel(struct fid *fid, void *context)
{
	struct smr_ep_ctx *ctx = smr_ep_fid_at(fid)->ctx;
	struct smr_lock *held = smr_lock(ctx->lock);

	if (ctx->state == SMR_EP_CTX_OPEN && !smr_trigger_cancel(ctx, context))
		smr_recv_cancel(ctx, context);
	smr_unlock(held);
	if (ctx->config.serves_mpich && ctx->state == SMR_EP_CTX_OPEN)
		smr_mpich_finish_receive(ctx, context);
	return 0;
}

static SMR_WITH_SPARE(fi_ops_ep) ep_fid_ops = {
	.ops = {.size = sizeof(struct fi_ops_ep),
		.cancel = ep_fid_cancel,
		.getopt = smr_ep_getopt,
		.setopt = smr_ep_setopt,
		SMR_NO_EP_CONTEXTS},
	.spare = smr_no_spare,
};

void smr_ep_fid_init(struct smr_ep_fid *ep_fid, struct smr_ep_ctx *ctx,
		     uint64_t directions, const struct fi_info *info)
{
	ep_fid->fid.ops = &ep_fid_ops.ops;
	ep_fid->ctx = ctx;
	ep_fid->directions = directions;
	ep_fid->tx.op_flags = info->tx_attr ? info->tx_attr->op_flags : 0;
	ep_fid->rx.op_flags = info->rx_attr ? info->rx_attr->op_flags : 0;
	dlist_init(&ep_fid->aliases);
}

/* Turns off the fast paths of what the detour would refuse or put off. */
static void configure_slowpaths(struct smr_ep_fid *ep_fid)
{
	uint64_t served = ep_fid->dormant ? 0 : ep_fid->directions;
	enum fi_ep_type type = ep_fid->ep ? ep_fid->ep->type : FI_EP_RDM;

	ep_fid->slowpaths = (FI_TRANSMIT | FI_RECV) & ~served;
	if (type != FI_EP_RDM)
		ep_fid->slowpaths = FI_TRANSMIT | FI_RECV;
	if (type == FI_EP_MSG)
		smr_slowpath_pin_calls(ep_fid);
	if (!(served & FI_TRANSMIT))
		ep_fid->fast_inject_limit = ep_fid->fast_send_limit = 0;
	if (ep_fid->tx.op_flags & FI_TRIGGER)
		ep_fid->fast_send_limit = 0;
	if (!(served & FI_RECV))
		ep_fid->fast_recvs = false;
}

void smr_ep_fid_configure(struct smr_ep_fid *ep_fid)
{
	const struct smr_ep_ctx *ctx = ep_fid->ctx;
	size_t limit = MIN(SMR_SLOT_BODY, smr_settings.inline_size) + 1;
	uint64_t tx = smr_default_flags(&ep_fid->tx);
	bool counted = ctx->counters[SMR_CNTR_TYPE_SEND];

	ep_fid->fid.msg = &smr_msg_ops[!!ctx->lock];
	ep_fid->fid.tagged = &smr_tagged_ops[!!ctx->lock];
	ep_fid->fid.rma = &smr_rma_ops;
	ep_fid->fid.atomic = &smr_atomic_ops;
	ep_fid->fid.collective = &smr_no_collective_ops;

	/* Only a counter can show at which level an inject completes. */
	ep_fid->inject_flags = FI_INJECT | (counted ? tx & AWAITED_LEVELS : 0);
	ep_fid->fast_inject_limit = counted ? 0 : limit;
	ep_fid->fast_send_limit =
		!counted && ctx->tx_cq &&
				(tx & (FI_COMPLETION | AWAITED_LEVELS)) ==
					FI_COMPLETION ?
			limit :
			0;
	ep_fid->fast_recvs = smr_default_flags(&ep_fid->rx) == FI_COMPLETION;
	configure_slowpaths(ep_fid);
}

static int control_flags(struct smr_ep_fid *ep_fid, int command,
			 uint64_t *flags)
{
	uint64_t side = *flags & (FI_TRANSMIT | FI_RECV);
	bool transmit = side == FI_TRANSMIT;
	struct smr_direction *direction = transmit ? &ep_fid->tx : &ep_fid->rx;

	if (!transmit && side != FI_RECV) {
		SMR_WARN(EP_CTRL,
			 "name exactly one of FI_TRANSMIT and FI_RECV\n");
		return -FI_EINVAL;
	}
	if (command == FI_GETOPSFLAG) {
		*flags = direction->op_flags;
		return 0;
	}
	if (*flags &
	    ~(side | (transmit ? TX_DEFAULT_FLAGS : RX_DEFAULT_FLAGS))) {
		SMR_WARN(EP_CTRL,
			 "%#" PRIx64 " has flags that cannot be defaults\n",
			 *flags);
		return -FI_EBADFLAGS;
	}
	direction->op_flags = *flags & ~side;
	smr_ep_fid_configure(ep_fid);
	return 0;
}

int smr_ep_fid_control(struct smr_ep_fid *ep_fid, int command, void *arg)
{
	switch (command) {
	case FI_GETOPSFLAG:
	case FI_SETOPSFLAG:
		return control_flags(ep_fid, command, arg);
	case FI_ALIAS:
		return smr_alias_open(ep_fid, arg);
	default:
		return -FI_ENOSYS;
	}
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
		return smr_slowpath_send(ep_fid, request);
	held = smr_lock(ctx->lock);
	err = smr_send(ctx, request);
	smr_unlock(held);
	return err;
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
		return smr_slowpath_recv(ep_fid, request);
	held = smr_lock(ep_fid->ctx->lock);
	err = smr_recv_post(ep_fid->ctx, request);
	smr_unlock(held);
	return err;
}
