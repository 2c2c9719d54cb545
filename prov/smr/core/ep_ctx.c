/* SPDX-License-Identifier: BSD-2-Clause */
#include "core/ep_ctx.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/fd.h"
#include "base/launcher.h"
#include "base/log.h"
#include "core/idle.h"
#include "core/message.h"
#include "core/trigger.h"
#include "journal/position.h"
#include "journal/recorder.h"
#include "shm/conn.h"
#include "shm/conn_mgr.h"
#include "shm/op.h"

/* Operations that stay allocated after they have ended. */
#define OPS_KEPT 4096

static const struct bufpool_attr op_pool = {
	.size = sizeof(struct smr_op),
	.chunk_count = 16,
	.max_count = (size_t) 1 << SMR_ID_BITS,
};

/* Sends every call down a slow path, where smr_ep_ctx_check() refuses it. */
static void disown(struct smr_shm_ep *shm)
{
	static struct smr_header silent;
	struct smr_ep_ctx *ctx = owner_of(shm, struct smr_ep_ctx, shm);

	ctx->state = SMR_EP_CTX_INHERITED;
	ctx->hot_count = 0;
	ctx->header = &silent;
	ctx->map.addr_count = 0;
	ctx->plain_recvs = false;
	dlist_init(&ctx->work);
}

int smr_ep_ctx_init(struct smr_ep_ctx *ctx, const struct smr_name *name,
		    size_t rx_size, bool locking)
{
	*ctx = (struct smr_ep_ctx){.srx = &ctx->own_srx, .polls_to_review = 1};
	if (locking && !(ctx->lock = smr_lock_create()))
		return -FI_ENOMEM;
	dlist_init(&ctx->work);
	dlist_init(&ctx->conns);
	dlist_init(&ctx->triggers);
	dlist_init(&ctx->due_triggers);
	smr_map_init(&ctx->map);
	bufpool_init(&ctx->ops, &op_pool);
	smr_srx_init(&ctx->own_srx, rx_size);
	smr_shm_ep_init(&ctx->shm, name);
	ctx->shm.link_size = sizeof(struct smr_conn);
	ctx->shm.forked = disown;
	return 0;
}

static bool counts_accesses(const struct smr_ep_ctx *ctx)
{
	return ctx->counters[SMR_CNTR_TYPE_REMOTE_READ] ||
	       ctx->counters[SMR_CNTR_TYPE_REMOTE_WRITE];
}

void smr_ep_ctx_update_bindings(struct smr_ep_ctx *ctx)
{
	ctx->plain_recvs = ctx->rx_cq && !ctx->counters[SMR_CNTR_TYPE_RECV] &&
			   !ctx->config.reports_source && !ctx->position;
	if (!ctx->plain_recvs)
		smr_recv_disable_fastpath(ctx);
	smr_shm_ep_count_accesses(&ctx->shm, counts_accesses(ctx));
}

int smr_ep_ctx_open(struct smr_ep_ctx *ctx)
{
	int err;

	ctx->shm.counts_accesses = counts_accesses(ctx);
	err = smr_recorder_open(ctx);
	if (!err)
		err = smr_shm_ep_open(&ctx->shm);
	if (err) {
		smr_recorder_close(ctx);
		return err;
	}
	ctx->header = ctx->shm.region.header;
	smr_ep_ctx_update_bindings(ctx);
	ctx->state = SMR_EP_CTX_OPEN;
	smr_position_announce(ctx);
	smr_idle_note_processes(smr_launcher_local_size());
	smr_log_report("opened %d", ctx->shm.rank);
	return 0;
}

void smr_ep_ctx_trim(struct smr_ep_ctx *ctx)
{
	if (likely(ctx->ops.count <= OPS_KEPT) || ctx->ops_open)
		return;
	bufpool_destroy(&ctx->ops);
	bufpool_init(&ctx->ops, &op_pool);
}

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

void smr_log_out_of_memory(const char *what)
{
	SMR_WARN(EP_DATA, "no room for %s: %s\n", what, smr_explain(FI_ENOMEM));
}

struct smr_traffic smr_ep_ctx_traffic(const struct smr_ep_ctx *ctx)
{
	struct smr_traffic total = ctx->past;

	dlist_foreach(&ctx->conns, struct smr_conn, conn, entry)
		smr_traffic_add(&total, &conn->traffic);
	return total;
}

static void log_summary(const struct smr_ep_ctx *ctx)
{
	struct smr_traffic total = smr_ep_ctx_traffic(ctx);

	SMR_INFO(EP_CTRL,
		 "endpoint %s closed: sent %" PRIu64 " messages (%" PRIu64
		 " bytes), received %" PRIu64 " messages (%" PRIu64
		 " bytes), %" PRIu64 " remote accesses\n",
		 ctx->shm.name.text, total.sent, total.sent_bytes,
		 total.received, total.received_bytes,
		 ctx->usage.accesses + ctx->usage.served);
}

static void report_volume(const char *method, struct smr_volume volume)
{
	if (volume.messages)
		smr_log_report("sent %s %" PRIu64 " %" PRIu64, method,
			       volume.messages, volume.bytes);
}

/* The fast path counts no method, so inline is what remains. */
static void report_summary(const struct smr_ep_ctx *ctx)
{
	static const char *const methods[SMR_METHOD_COUNT] = {
		"sar", "sar-nt", "cma", "cma-split", "heap"};
	struct smr_traffic total = smr_ep_ctx_traffic(ctx);
	const struct smr_usage *usage = &ctx->usage;
	struct smr_volume rest = {total.sent - usage->pooled_messages.messages,
				  total.sent_bytes -
					  usage->pooled_messages.bytes};

	for (int method = 0; method < SMR_METHOD_COUNT; method++) {
		report_volume(methods[method], usage->long_messages[method]);
		rest.messages -= usage->long_messages[method].messages;
		rest.bytes -= usage->long_messages[method].bytes;
	}
	report_volume("inject", usage->pooled_messages);
	report_volume("inline", rest);
	smr_log_report("closed %" PRIu64 " %" PRIu64, usage->accesses,
		       usage->fallbacks);
}

static bool is_moving_data(const struct smr_ep_ctx *ctx, uint64_t direction)
{
	if (direction == FI_TRANSMIT)
		return ctx->ops_open;
	dlist_foreach(&ctx->conns, struct smr_conn, conn, entry)
		if (!dlist_empty(&conn->rndvs))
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
	/* Only the end of its link keeps a peer from touching a buffer. */
	if (is_moving_data(ctx, direction))
		smr_conn_mgr_disconnect_all(ctx);
}

void smr_ep_ctx_destroy(struct smr_ep_ctx *ctx)
{
	if (ctx->state == SMR_EP_CTX_OPEN) {
		struct smr_lock *held = smr_lock(ctx->lock);

		log_summary(ctx);
		report_summary(ctx);
		stop_reporting(ctx, FI_TRANSMIT);
		/* A receive that is not ours must be given back. */
		if (ctx->srx == &ctx->own_srx)
			stop_reporting(ctx, FI_RECV);
		smr_triggers_cancel_all(ctx, FI_TRANSMIT | FI_RECV);
		smr_conn_mgr_drop_all(ctx);
		smr_unlock(held);
		smr_shm_ep_shut(&ctx->shm);
		smr_conn_mgr_await_writers(ctx);
		held = smr_lock(ctx->lock);
		smr_messages_drop(ctx);
		dlist_foreach(&ctx->conns, struct smr_conn, conn, entry)
			ctx->srx->allowance.senders--;
		smr_unlock(held);
	}
	smr_recorder_close(ctx);
	smr_position_destroy(ctx);
	smr_srx_destroy(&ctx->own_srx);
	smr_shm_ep_destroy(&ctx->shm);
	smr_map_destroy(&ctx->map);
	bufpool_destroy(&ctx->ops);
	hash_destroy(&ctx->rndvs);
	for (int far = 0; far < 2; far++)
		for (int may_cma = 0; may_cma < 2; may_cma++)
			free(ctx->shared_tuners[far][may_cma]);
	free(ctx->by_channel);
	free(ctx->spare_reply);
	smr_lock_destroy(ctx->lock);
}
