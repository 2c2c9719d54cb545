/* SPDX-License-Identifier: BSD-2-Clause */
#include "core/ep_ctx.h"

#include "base/route.h"

int smr_ep_ctx_check(const struct smr_ep_ctx *ctx)
{
	if (likely(ctx->state == SMR_EP_CTX_OPEN))
		return 0;
	SMR_WARN(EP_DATA, "%s\n",
		 ctx->state == SMR_EP_CTX_NEW ?
			 "the endpoint is not enabled; call fi_enable first" :
			 "the endpoint belongs to the parent process; open a "
			 "new one after fork");
	return -FI_EOPBADSTATE;
}

struct smr_transport *smr_ep_ctx_route(struct smr_ep_ctx *ctx,
				       const struct smr_name *name)
{
	return ctx->transports[smr_name_is_remote(name)];
}

int smr_ep_ctx_contact(struct smr_ep_ctx *ctx, const struct smr_name *name,
		       uint64_t deadline)
{
	struct smr_transport *transport = smr_ep_ctx_route(ctx, name);

	return transport ? transport->ops->contact(transport, name, deadline) :
			   -FI_EADDRNOTAVAIL;
}

bool smr_ep_ctx_trywait(struct smr_ep_ctx *ctx)
{
	bool idle = true;

	if (ctx->state != SMR_EP_CTX_OPEN)
		return true;
	ctx->may_sleep = ctx->arming = true;
	smr_foreach_transport(ctx, transport)
		idle &= transport->ops->trywait(transport);
	ctx->arming = false;
	/* Another thread may be asleep, and our caller may not come back. */
	if (!idle)
		smr_ep_ctx_wake(ctx, false);
	return idle;
}

void smr_tx_comp_write(struct smr_ep_ctx *ctx,
		       const struct smr_tx_comp *tx_comp, int err)
{
	union smr_completion completion;

	if (unlikely(tx_comp->done)) {
		tx_comp->done(tx_comp->context);
		return;
	}
	if (likely(!err && ctx->tx_cq && smr_cqueue_has_room(ctx->tx_cq))) {
		smr_tx_comp_write_fast(ctx, *tx_comp);
		return;
	}
	completion = (union smr_completion){
		.entry = {.op_context = tx_comp->context,
			  .flags = tx_comp->kind},
		.source = err ? 0 : FI_ADDR_NOTAVAIL,
		.error = err,
	};
	if (tx_comp->wanted || err)
		smr_cqueue_append(ctx->tx_cq, &completion, 1);
	smr_counter_count(ctx->counters[smr_cntr_type_of(tx_comp->kind)], err);
}
