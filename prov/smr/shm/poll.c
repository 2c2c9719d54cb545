/* SPDX-License-Identifier: BSD-2-Clause */
#include "shm/poll.h"

#include <sched.h>

#include "base/fault.h"
#include "core/backpressure.h"
#include "core/idle.h"
#include "core/message.h"
#include "core/stall.h"
#include "core/trigger.h"
#include "journal/recovery.h"
#include "shm/ack.h"
#include "shm/conn_mgr.h"
#include "shm/deliver.h"
#include "shm/rma_target.h"
#include "shm/rma_word.h"
#include "shm/rndv.h"
#include "shm/send.h"
#include "shm/snapshot.h"

/* Commands from one sender, and connections with work, in one poll. */
#define COMMAND_BATCH 64
#define WORK_BATCH 64

/* Every so many polls, idle connections beyond the first few stop being hot. */
#define REVIEW_POLLS 16384
#define HOT_KEPT 3

static int dispatch(struct smr_conn *conn, const struct smr_command *command)
{
	switch (command->op) {
	case SMR_OP_MSG:
	case SMR_OP_TAGGED:
		return smr_message_arrive(conn, command);
	case SMR_OP_DATA:
		smr_rndv_rx_take_segment(conn, command);
		return 0;
	case SMR_OP_REPLY:
		return smr_op_take_reply(conn, command);
	case SMR_OP_JOURNAL:
		return smr_recovery_receive(conn, command);
	case SMR_OP_WRAP:
		return 0;
	default:
		return smr_serve(conn, command);
	}
}

static bool serve_command(struct smr_conn *conn, struct smr_slot *slot)
{
	struct smr_command command;
	int err;

	if (conn->damaged)
		return false;
	if (!smr_command_read(conn, slot, &command))
		return !smr_conn_damage(conn, "a malformed command");
	err = dispatch(conn, &command);
	if (unlikely(err)) {
		if (err == -FI_ENOMEM && !conn->short_of_memory)
			smr_out_of_memory(
				"a message, which waits in its queue");
		conn->short_of_memory = err == -FI_ENOMEM;
		return false;
	}
	conn->short_of_memory = false;
	smr_command_consume(conn, &command);
	SMR_FAULT("command-consumed");
	return true;
}

static NOINLINE bool serve_slow(struct smr_conn *conn, struct smr_slot *slot)
{
	uint32_t before = conn->rx.pos;

	if (!smr_deliver_one(conn, slot, true)) {
		if (smr_rma_word_serve(conn, slot))
			return true;
		if (!serve_command(conn, slot))
			return false;
	}
	smr_distance_signal(conn->ctx->header, conn->rx.pos);
	/* A few such commands fill the ring, so the sender needs it back soon.
	 */
	if (conn->rx.pos - before > SMR_RING_COMMAND_SLOTS)
		smr_consumer_credit(&conn->rx, conn->link.in);
	return true;
}

/* Gives the command that it stopped at, or NULL if none is left. */
static NOINLINE struct smr_slot *serve_batch(struct smr_conn *conn,
					     struct smr_slot *slot)
{
	for (uint32_t left = COMMAND_BATCH - 1, served; slot && left;
	     left -= served) {
		served = smr_deliver_batch(conn, slot, left);
		if (!served && !(served = serve_slow(conn, slot)))
			break;
		slot = smr_consumer_peek(&conn->rx);
	}
	return slot;
}

/* A lone message is spared the setting up of a run. */
void smr_progress_commands(struct smr_conn *conn)
{
	struct smr_slot *slot = smr_consumer_slot(&conn->rx);

	if ((smr_deliver_one(conn, slot, false) || serve_slow(conn, slot)) &&
	    (slot = smr_consumer_peek(&conn->rx)))
		slot = serve_batch(conn, slot);
	smr_consumer_credit(&conn->rx, conn->link.in);
	/* A sender of replies may be asleep, waiting for the room just made. */
	if (unlikely(conn->made_room)) {
		/* Its reply may be stuck behind commands of any kind. */
		conn->made_room = conn->accesses;
		smr_link_notify(&conn->link);
	}
	if (unlikely(slot && (!conn->hot || conn->short_of_memory)))
		smr_conn_schedule(conn);
}

bool smr_progress_visit(struct smr_conn *conn)
{
	uint32_t before = conn->rx.pos;

	if (smr_consumer_peek(&conn->rx))
		smr_progress_commands(conn);
	return (conn->awaiting && smr_ops_poll(conn)) || conn->rx.pos != before;
}

/* The queues bound what there can be, unless the peer's last threads add more.
 */
bool smr_progress_drain(struct smr_conn *conn)
{
	for (unsigned i = 0; i < SMR_RESPONSES_OWED / COMMAND_BATCH; i++)
		if (conn->damaged || !smr_progress_visit(conn))
			break;
	/* What waited for memory may since have gone a fast way. */
	return conn->damaged || !conn->short_of_memory ||
	       !smr_consumer_peek(&conn->rx);
}

static void heat(struct smr_conn *conn)
{
	struct smr_ep_ctx *ctx = conn->ctx;
	bool fenced = conn->link.peer.has_fences && smr_service_has_fences();

	if (smr_shm_ep_sleeps(&ctx->shm) ||
	    (!conn->hot && ctx->hot_count == SMR_HOT_MAX))
		return;
	if (!conn->hot)
		ctx->hot[ctx->hot_count++] = conn;
	conn->hot = true;
	ctx->unfenced = true;
	smr_conn_set_rx_flags(
		conn, SMR_RX_FLAG_POLLED | (fenced ? 0 : SMR_RX_FLAG_FENCE), 0);
}

static void cool(struct smr_conn *conn)
{
	smr_conn_set_rx_flags(conn, 0, SMR_RX_FLAG_POLLED | SMR_RX_FLAG_FENCE);
}

static void stop_polling(struct smr_ep_ctx *ctx, uint32_t index)
{
	ctx->hot[index]->hot = false;
	ctx->hot[index] = ctx->hot[--ctx->hot_count];
}

void smr_progress_forget(struct smr_conn *conn)
{
	struct smr_ep_ctx *ctx = conn->ctx;

	for (uint32_t i = 0; i < ctx->hot_count; i++)
		if (ctx->hot[i] == conn)
			stop_polling(ctx, i);
	dlist_detach(&conn->work);
}

static void compare_cores(struct smr_ep_ctx *ctx)
{
	int cpu = sched_getcpu();
	bool has_peer = false, is_shared = false;

	smr_header_set_cpu(ctx->header, cpu);
	for (uint32_t i = 0; i < ctx->hot_count; i++) {
		const struct smr_link *link = &ctx->hot[i]->link;

		has_peer |= !link->is_own_process;
		is_shared |= !link->is_own_process &&
			     smr_header_cpu(link->out.header) == cpu;
	}
	if (has_peer)
		smr_idle_note_peer_on_core(is_shared);
}

/*
 * A sender may not have seen its rx flags clear when it last published, so it
 * is polled for one more period. Should even that miss it, a tick will not.
 */
static void review(struct smr_ep_ctx *ctx)
{
	uint32_t polled = 0;

	ctx->polls_to_review = REVIEW_POLLS;
	smr_service_give_way();
	compare_cores(ctx);
	for (uint32_t i = 0; i < ctx->hot_count; i++)
		polled += ctx->hot[i]->rx_flags & SMR_RX_FLAG_POLLED;
	for (uint32_t i = ctx->hot_count; i--;) {
		struct smr_conn *conn = ctx->hot[i];
		uint32_t activity = conn->rx.pos + conn->resp_in.count;
		bool idle = activity == conn->reviewed;

		conn->reviewed = activity;
		if (!(conn->rx_flags & SMR_RX_FLAG_POLLED)) {
			stop_polling(ctx, i);
			smr_conn_schedule(conn);
		} else if (idle && polled > HOT_KEPT) {
			cool(conn);
			polled--;
		}
	}
}

static void answer_channel(struct smr_ep_ctx *ctx, size_t channel)
{
	struct smr_conn *conn = ctx->by_channel[channel];

	if (!conn || conn->is_closed)
		return;
	if (smr_link_state(&conn->link) == SMR_LINK_CLOSED) {
		smr_conn_mgr_close(conn);
		return;
	}
	heat(conn);
	smr_progress_visit(conn);
	smr_conn_notify_room(conn);
}

static void answer_word(struct smr_ep_ctx *ctx, size_t word)
{
	for (uint64_t bells = smr_bell_take(&ctx->header->bells[word]); bells;
	     bells &= bells - 1)
		for (size_t channel = word * 64 + __builtin_ctzll(bells);
		     channel < ctx->channel_count; channel += SMR_BELL_BITS)
			answer_channel(ctx, channel);
}

static void tick(struct smr_ep_ctx *ctx)
{
	compare_cores(ctx);
	smr_conn_mgr_tick(ctx);
	smr_stall_tick(ctx);
	smr_backpressure_tick(ctx);
	smr_ep_ctx_trim(ctx);
}

static void answer_bells(struct smr_ep_ctx *ctx)
{
	uint64_t summary = smr_bell_take(&ctx->header->summary);

	if (summary & SMR_BELL_ATTENTION) {
		smr_conn_mgr_accept(ctx);
		if (smr_shm_ep_take_tick(&ctx->shm))
			tick(ctx);
		smr_triggers_fire(ctx);
		smr_snapshot_give_if_due(ctx);
	}
	for (summary &= ~SMR_BELL_ATTENTION; summary; summary &= summary - 1)
		answer_word(ctx, __builtin_ctzll(summary));
}

static bool has_work(const struct smr_conn *conn)
{
	return !dlist_empty(&conn->sar_txs) || !dlist_empty(&conn->rndvs) ||
	       !dlist_empty(&conn->lazy) || !dlist_empty(&conn->backlog) ||
	       conn->acks.held || conn->acks.fence.state == SMR_FENCE_MATCHED ||
	       conn->recovering;
}

static bool work_on(struct smr_conn *conn)
{
	bool moved;

	if (unlikely(conn->is_closed || conn->damaged ||
		     conn->short_of_memory) &&
	    (conn->is_closed || conn->damaged ||
	     smr_link_is_gone(&conn->link))) {
		smr_conn_mgr_close(conn);
		return false;
	}
	moved = !conn->hot && smr_progress_visit(conn);
	if (!dlist_empty(&conn->lazy))
		moved |= smr_messages_fetch(conn);
	if (!dlist_empty(&conn->sar_txs))
		moved |= smr_sar_txs_push(conn);
	if (!dlist_empty(&conn->rndvs))
		moved |= smr_rndv_rxs_advance(conn);
	if (unlikely(conn->acks.fence.state == SMR_FENCE_MATCHED))
		moved |= smr_messages_lift_fence(conn);
	if (unlikely(conn->acks.held))
		moved |= smr_ack_flush(conn);
	if (unlikely(conn->recovering))
		moved |= smr_recovery_work(conn);
	if (!dlist_empty(&conn->backlog))
		moved |= smr_send_backlog(conn);
	if (has_work(conn) && dlist_empty(&conn->work))
		dlist_append(&conn->ctx->work, &conn->work);
	return moved;
}

/* Those that stay on the list go to its end, so each has its turn. */
static bool work(struct smr_ep_ctx *ctx, size_t budget)
{
	struct dlist round;
	bool moved = false;

	dlist_init(&round);
	for (; budget && !dlist_empty(&ctx->work); budget--) {
		struct dlist *first = ctx->work.next;

		dlist_remove(first);
		dlist_append(&round, first);
	}
	while (!dlist_empty(&round)) {
		struct smr_conn *conn =
			dlist_first(&round, struct smr_conn, work);

		dlist_detach(&conn->work);
		moved |= work_on(conn);
	}
	return moved;
}

void smr_progress_rest(struct smr_ep_ctx *ctx)
{
	if (unlikely(ctx->state != SMR_EP_CTX_OPEN))
		return;
	if (smr_bell_rang(ctx->header))
		answer_bells(ctx);
	work(ctx, WORK_BATCH);
	if (ctx->polls_to_review <= 1)
		review(ctx);
	else
		ctx->polls_to_review--;
}

/* Makes every sender ring from now on, and finds what came unrung before. */
static void stop_all_polling(struct smr_ep_ctx *ctx)
{
	while (ctx->hot_count) {
		cool(ctx->hot[0]);
		stop_polling(ctx, 0);
	}
	/* With smr_rx_flags_want_bell() and smr_bell_ring_summary(). */
	full_fence();
	if (!ctx->unfenced)
		return;
	if (smr_service_has_fences())
		smr_fence_everywhere();
	ctx->unfenced = false;
	dlist_foreach(&ctx->conns, struct smr_conn, conn, entry)
		if (!conn->is_closed &&
		    (conn->awaiting || smr_consumer_peek(&conn->rx)))
			smr_conn_schedule(conn);
}

/* Whether something waits for which no peer will ring. */
static bool needs_ticks(const struct smr_ep_ctx *ctx)
{
	if (!dlist_empty(&ctx->work) || ctx->stall.cause ||
	    !dlist_empty(&ctx->srx->allowance.restrained))
		return true;
	dlist_foreach(&ctx->map.unlinked, struct smr_peer, peer, entry)
		/* Another thread may post a receive while this one sleeps. */
		if (smr_peer_is_awaited(peer) || (peer->died && ctx->lock))
			return true;
	return false;
}

bool smr_progress_arm(struct smr_ep_ctx *ctx)
{
	bool busy;

	if (ctx->state != SMR_EP_CTX_OPEN)
		return true;
	ctx->arming = true;
	smr_shm_ep_begin_sleep(&ctx->shm);
	stop_all_polling(ctx);
	SMR_FAULT("going-to-sleep");
	answer_bells(ctx);
	busy = work(ctx, SIZE_MAX);
	/* Relaxed: see needs_waking(). */
	atomic_store_explicit(&ctx->shm.wants_ticks, needs_ticks(ctx),
			      memory_order_relaxed);
	/* What has just ended may have made room for one that is due. */
	busy |= smr_triggers_fire(ctx);
	ctx->arming = false;
	/* Another thread may be asleep, and our caller may not come back. */
	if (busy)
		smr_shm_ep_wake(&ctx->shm);
	return !busy;
}
