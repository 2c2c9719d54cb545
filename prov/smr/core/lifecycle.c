/* SPDX-License-Identifier: BSD-2-Clause */
#include "core/lifecycle.h"

#include <inttypes.h>

#include "base/launcher.h"
#include "core/idle.h"
#include "core/message.h"
#include "core/stall.h"
#include "core/trigger.h"

int smr_ep_ctx_init(struct smr_ep_ctx *ctx, const struct smr_name *name,
		    size_t rx_size, bool locking)
{
	*ctx = (struct smr_ep_ctx){.srx = &ctx->own_srx,
				   .rank = smr_launcher_rank()};
	if (locking && !(ctx->lock = smr_lock_create()))
		return -FI_ENOMEM;
	dlist_init(&ctx->conns);
	dlist_init(&ctx->triggers);
	dlist_init(&ctx->due_triggers);
	smr_map_init(&ctx->map);
	smr_srx_init(&ctx->own_srx, rx_size);
	smr_listener_init(&ctx->listener, name);
	return 0;
}

void smr_ep_ctx_update_bindings(struct smr_ep_ctx *ctx)
{
	ctx->plain_recvs = ctx->rx_cq && !ctx->counters[SMR_CNTR_TYPE_RECV] &&
			   !ctx->config.reports_source &&
			   !ctx->journal.on_completion;
	if (!ctx->plain_recvs)
		smr_recv_disable_fastpath(ctx);
	smr_foreach_transport(ctx, transport)
		transport->ops->rebind(transport);
}

int smr_ep_ctx_open(struct smr_ep_ctx *ctx)
{
	smr_foreach_transport(ctx, transport) {
		int err = transport->ops->open(transport);

		if (err)
			return err;
	}
	smr_ep_ctx_update_bindings(ctx);
	ctx->state = SMR_EP_CTX_OPEN;
	smr_idle_note_processes(smr_launcher_local_size());
	/*
	 * The first use of thread-local data allocates, which no poll should.
	 */
	smr_idle_note_peer_on_core(false);
	smr_log_report("opened %d", ctx->rank);
	return 0;
}

/* Sends every call down a slow path, where smr_ep_ctx_check() refuses it. */
void smr_ep_ctx_disown(struct smr_ep_ctx *ctx)
{
	ctx->state = SMR_EP_CTX_INHERITED;
	ctx->map.addr_count = 0;
	ctx->plain_recvs = false;
}

void smr_ep_ctx_tick(struct smr_ep_ctx *ctx)
{
	smr_map_refresh(&ctx->map);
	dlist_foreach(&ctx->map.unlinked, struct smr_peer, peer, entry) {
		if (smr_peer_is_awaited(peer))
			smr_recv_watch_source(ctx, peer);
		if (peer->owed)
			peer->owed--;
		if (!peer->recvs || !peer->died)
			peer->dead_since = 0;
		smr_map_prune(&ctx->map, peer);
	}
	smr_stall_tick(ctx);
	smr_backpressure_tick(ctx);
}

bool smr_ep_ctx_needs_ticks(struct smr_ep_ctx *ctx)
{
	if (ctx->stall.cause || !dlist_empty(&ctx->srx->allowance.restrained) ||
	    smr_triggers_are_due(ctx))
		return true;
	dlist_foreach(&ctx->map.unlinked, struct smr_peer, peer, entry)
		/* Another thread may post a receive while this one sleeps. */
		if (smr_peer_is_awaited(peer) || (peer->died && ctx->lock))
			return true;
	return false;
}

void smr_ep_ctx_disconnect_all(struct smr_ep_ctx *ctx)
{
	smr_foreach_transport(ctx, transport)
		transport->ops->disconnect(transport);
}

void smr_ep_ctx_await_writers(struct smr_ep_ctx *ctx)
{
	smr_foreach_transport(ctx, transport)
		transport->ops->await_writers(transport);
}

static bool is_moving_data(const struct smr_ep_ctx *ctx, uint64_t direction)
{
	if (direction == FI_TRANSMIT)
		return ctx->ops_open;
	dlist_foreach(&ctx->conns, struct smr_conn, conn, entry)
		if (conn->receiving)
			return true;
	return false;
}

/* With nowhere to report to, operations end in silence. */
static void stop_reporting(struct smr_ep_ctx *ctx, uint64_t direction)
{
	*(direction == FI_RECV ? &ctx->rx_cq : &ctx->tx_cq) = NULL;
	for (int cntr_type = 0; cntr_type < SMR_CNTR_TYPE_COUNT; cntr_type++)
		if (smr_cntr_type_direction(cntr_type) == direction)
			ctx->counters[cntr_type] = NULL;
}

void smr_ep_ctx_close_direction(struct smr_ep_ctx *ctx, uint64_t direction)
{
	stop_reporting(ctx, direction);
	if (ctx->state != SMR_EP_CTX_OPEN)
		return;
	smr_ep_ctx_update_bindings(ctx);
	smr_triggers_cancel_all(ctx, direction);
	if (direction == FI_RECV)
		smr_recv_fail_all(ctx, FI_ECANCELED);
	/*
	 * Only the end of its connection keeps a peer from touching a buffer.
	 */
	if (is_moving_data(ctx, direction))
		smr_ep_ctx_disconnect_all(ctx);
}

static void log_summary(const struct smr_ep_ctx *ctx)
{
	struct smr_traffic total = smr_ep_ctx_traffic(ctx);

	SMR_INFO(EP_CTRL,
		 "endpoint %s closed: sent %" PRIu64 " messages (%" PRIu64
		 " bytes), received %" PRIu64 " messages (%" PRIu64
		 " bytes), %" PRIu64 " remote accesses\n",
		 ctx->listener.name.text, total.sent, total.sent_bytes,
		 total.received, total.received_bytes,
		 ctx->usage.accesses + ctx->usage.served);
}

static void close_open_ctx(struct smr_ep_ctx *ctx)
{
	struct smr_lock *held = smr_lock(ctx->lock);

	log_summary(ctx);
	stop_reporting(ctx, FI_TRANSMIT);
	/* A receive from a shared srx must still report its failure. */
	if (ctx->srx == &ctx->own_srx)
		stop_reporting(ctx, FI_RECV);
	smr_triggers_cancel_all(ctx, FI_TRANSMIT | FI_RECV);
	smr_unlock(held);
	/* A later transport may use the first one until it has closed. */
	for (int i = SMR_TRANSPORTS_MAX; i--;)
		if (ctx->transports[i])
			ctx->transports[i]->ops->close(ctx->transports[i]);

	held = smr_lock(ctx->lock);
	smr_messages_drop(ctx);
	dlist_foreach(&ctx->conns, struct smr_conn, conn, entry)
		ctx->srx->allowance.senders--;
	smr_unlock(held);
}

void smr_ep_ctx_destroy(struct smr_ep_ctx *ctx)
{
	if (ctx->state == SMR_EP_CTX_OPEN)
		close_open_ctx(ctx);
	smr_srx_destroy(&ctx->own_srx);
	smr_listener_close(&ctx->listener);
	smr_foreach_transport(ctx, transport)
		transport->ops->destroy(transport);
	smr_map_destroy(&ctx->map);
	smr_lock_destroy(ctx->lock);
}
