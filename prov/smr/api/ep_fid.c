/* SPDX-License-Identifier: BSD-2-Clause */
#include "api/ep_fid.h"

#include <inttypes.h>
#include <limits.h>

#include "api/nosys.h"
#include "base/settings.h"

#define TX_DEFAULT_FLAGS \
	(FI_COMPLETION | FI_INJECT | FI_TRIGGER | SMR_COMPLETION_LEVELS)
#define RX_DEFAULT_FLAGS (FI_COMPLETION | FI_MULTI_RECV | FI_TRIGGER)

/* The completion levels at which a send waits for the receiver's response. */
#define AWAITED_LEVELS (FI_DELIVERY_COMPLETE | FI_MATCH_COMPLETE)

void smr_ep_fid_init(struct smr_ep_fid *ep_fid, struct smr_ep_ctx *ctx,
		     uint64_t directions, const struct fi_info *info)
{
	ep_fid->fid.ops = smr_ep_ops;
	ep_fid->ctx = ctx;
	ep_fid->directions = directions;
	ep_fid->tx.op_flags = info->tx_attr ? info->tx_attr->op_flags : 0;
	ep_fid->rx.op_flags = info->rx_attr ? info->rx_attr->op_flags : 0;
	dlist_init(&ep_fid->aliases);
}

/* Turns off the fast paths for calls that need the checks in submit.c. */
static void configure_slowpaths(struct smr_ep_fid *ep_fid)
{
	uint64_t served = ep_fid->is_disabled ? 0 : ep_fid->directions;
	const struct smr_ep_ctx_config *config = &ep_fid->ctx->config;

	ep_fid->slowpaths = (FI_TRANSMIT | FI_RECV) & ~served;
	if (config->connected || config->datagrams)
		ep_fid->slowpaths = FI_TRANSMIT | FI_RECV;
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
	size_t limit = MIN(SMR_FAST_SEND_MAX, smr_settings.inline_size) + 1;
	uint64_t tx = smr_default_flags(&ep_fid->tx);
	enum smr_call_table calls = ctx->config.connected ?
					    SMR_CALLS_CONNECTED :
				    ctx->lock ? SMR_CALLS_LOCKED :
						SMR_CALLS_UNLOCKED;
	bool counted = ctx->counters[SMR_CNTR_TYPE_SEND];

	ep_fid->calls = calls;
	ep_fid->fid.msg = &(ctx->hmem ? smr_hmem_msg_ops : smr_msg_ops)[calls];
	ep_fid->fid.tagged =
		&(ctx->hmem ? smr_hmem_tagged_ops : smr_tagged_ops)[calls];
	ep_fid->fid.rma = ctx->hmem ? &smr_hmem_rma_ops : &smr_rma_ops;
	ep_fid->fid.atomic = ctx->hmem ? &smr_hmem_atomic_ops : &smr_atomic_ops;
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

int smr_ep_fid_op_flags(struct smr_ep_fid *ep_fid, int command, uint64_t *flags)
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
