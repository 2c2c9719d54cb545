/* SPDX-License-Identifier: BSD-2-Clause */
#include "shm/poll.h"

#include <sched.h>

#include "base/fault.h"
#include "core/conn_work.h"
#include "core/idle.h"
#include "core/lifecycle.h"
#include "core/send.h"
#include "core/trigger.h"
#include "shm/ack.h"
#include "shm/conn_mgr.h"
#include "shm/message.h"
#include "shm/method/method.h"
#include "shm/method/sar.h"
#include "shm/snapshot.h"

/* Connections with work in one poll. */
#define WORK_BATCH 64

/* Operations that stay allocated after they have ended. */
#define OPS_KEPT 4096

/* Every so many polls, idle connections beyond the first few stop being hot. */
#define REVIEW_POLLS 16384
#define HOT_KEPT 3

/*
 * All who ring share the doorbell's cache line, and together get no more
 * messages through than that line makes trips. So a sender that one visit finds
 * with this many slots filled is polled even beyond SMR_HOT_USUAL. Those polls
 * are slow, so the review then comes sooner.
 */
#define BURST_SLOTS 4
#define REVIEW_POLLS_CROWDED 512

static void hasten_review_if_crowded(struct smr_shm *shm)
{
	if (shm->hot_count > SMR_HOT_USUAL)
		shm->polls_to_review =
			MIN(shm->polls_to_review, REVIEW_POLLS_CROWDED);
}

static void heat(struct smr_shm_conn *conn, uint32_t limit)
{
	struct smr_shm *shm = conn->shm;
	bool fenced = conn->link.peer.has_fences && smr_service_has_fences();

	if (smr_shm_ep_sleeps(&shm->ep) ||
	    (!conn->hot && shm->hot_count >= limit))
		return;
	if (!conn->hot)
		shm->hot[shm->hot_count++] = conn;
	conn->hot = true;
	shm->unfenced = true;
	hasten_review_if_crowded(shm);
	smr_shm_set_rx_flags(
		conn, SMR_RX_FLAG_POLLED | (fenced ? 0 : SMR_RX_FLAG_FENCE), 0);
}

static void cool(struct smr_shm_conn *conn)
{
	smr_shm_set_rx_flags(conn, 0, SMR_RX_FLAG_POLLED | SMR_RX_FLAG_FENCE);
}

static void compare_cores(struct smr_shm *shm)
{
	int cpu = sched_getcpu();
	bool has_peer = false, is_shared = false;

	smr_header_set_cpu(shm->header, cpu);
	for (uint32_t i = 0; i < shm->hot_count; i++) {
		const struct smr_link *link = &shm->hot[i]->link;

		has_peer |= !link->is_own_process;
		is_shared |= !link->is_own_process &&
			     smr_header_cpu(link->out.header) == cpu;
	}
	if (has_peer)
		smr_idle_note_peer_on_core(is_shared);
}

/*
 * Stops polling idle connections. A sender may have seen SMR_RX_FLAG_POLLED
 * just before we cleared it, so it is polled for one more period. Should even
 * that miss a command, a tick finds it.
 */
static void review(struct smr_shm *shm)
{
	uint32_t polled = 0;

	shm->polls_to_review = REVIEW_POLLS;
	smr_service_give_way();
	compare_cores(shm);
	for (uint32_t i = 0; i < shm->hot_count; i++)
		polled += shm->hot[i]->rx.flags & SMR_RX_FLAG_POLLED;
	for (uint32_t i = shm->hot_count; i--;) {
		struct smr_shm_conn *conn = shm->hot[i];
		uint32_t activity = conn->rx.ring.pos + conn->tx.resp.count;
		bool idle = activity == conn->rx.reviewed;

		conn->rx.reviewed = activity;
		if (conn == shm->self)
			continue;
		if (!(conn->rx.flags & SMR_RX_FLAG_POLLED)) {
			smr_shm_stop_polling(conn);
			smr_conn_schedule(&conn->base);
		} else if (idle && polled > HOT_KEPT) {
			cool(conn);
			polled--;
		}
	}
	hasten_review_if_crowded(shm);
}

static void answer_channel(struct smr_shm *shm, size_t channel)
{
	struct smr_shm_conn *conn = shm->by_channel[channel];
	uint32_t before;

	if (!conn || conn->base.is_closed)
		return;
	if (smr_link_state(&conn->link) == SMR_CONN_CLOSED) {
		smr_conn_mgr_close(conn);
		return;
	}
	heat(conn, SMR_HOT_USUAL);
	before = conn->rx.ring.pos;
	smr_progress_visit(conn);
	if (!conn->hot && conn->rx.ring.pos - before >= BURST_SLOTS)
		heat(conn, SMR_HOT_MAX);
	smr_shm_notify_room(conn);
}

static void answer_word(struct smr_shm *shm, size_t word)
{
	for (uint64_t bells = smr_bell_take(&shm->header->bells[word]); bells;
	     bells &= bells - 1)
		for (size_t channel = word * 64 + __builtin_ctzll(bells);
		     channel < shm->channel_count; channel += SMR_BELL_BITS)
			answer_channel(shm, channel);
}

static void tick(struct smr_shm *shm)
{
	compare_cores(shm);
	smr_conn_mgr_tick(shm);
	smr_ep_ctx_tick(shm->base.ctx);
	/* Gives back the memory that a flood of sends took. */
	if (unlikely(shm->ops.count > OPS_KEPT) && !shm->base.ctx->ops_open) {
		struct bufpool_attr attr = shm->ops.attr;

		bufpool_destroy(&shm->ops);
		bufpool_init(&shm->ops, &attr);
	}
}

/* A trigger that got -FI_EAGAIN is tried again by every poll. */
static bool fire_triggers(struct smr_shm *shm)
{
	bool moved = smr_triggers_fire(shm->base.ctx);

	if (smr_triggers_are_due(shm->base.ctx))
		smr_bell_ring_summary(shm->header, SMR_BELL_ATTENTION);
	return moved;
}

static void answer_bells(struct smr_shm *shm)
{
	uint64_t summary = smr_bell_take(&shm->header->summary);

	if (summary & SMR_BELL_ATTENTION) {
		smr_conn_mgr_accept(shm);
		if (smr_shm_ep_take_tick(&shm->ep))
			tick(shm);
		fire_triggers(shm);
		smr_snapshot_give_if_due(shm);
	}
	for (summary &= ~SMR_BELL_ATTENTION; summary; summary &= summary - 1)
		answer_word(shm, __builtin_ctzll(summary));
}

static bool has_work(const struct smr_shm_conn *conn)
{
	return !dlist_empty(&conn->tx.sar_txs) ||
	       !dlist_empty(&conn->rx.rndvs) || conn->rx.acks.held ||
	       conn->rx.acks.fence.state == SMR_FENCE_MATCHED ||
	       smr_conn_has_work(&conn->base);
}

static bool work_on(struct smr_conn *base)
{
	struct smr_shm_conn *conn = smr_shm_conn_of(base);
	bool moved;

	if (unlikely(base->is_closed || conn->damaged ||
		     (conn->rx.short_of_memory &&
		      smr_link_is_gone(&conn->link)))) {
		smr_conn_mgr_close(conn);
		return false;
	}
	moved = !conn->hot && smr_progress_visit(conn);
	if (!dlist_empty(&conn->tx.sar_txs))
		moved |= smr_sar_txs_push(conn);
	if (!dlist_empty(&conn->rx.rndvs))
		moved |= smr_rndv_rxs_advance(conn);
	if (unlikely(conn->rx.acks.fence.state == SMR_FENCE_MATCHED))
		moved |= smr_shm_lift_fence(conn);
	if (unlikely(conn->rx.acks.held))
		moved |= smr_ack_flush(conn);
	if (smr_conn_has_work(base))
		moved |= smr_conn_progress(base);
	if (unlikely(!dlist_empty(&base->backlog)) &&
	    smr_send_awaits_room(base))
		smr_shm_ask_room(conn);
	if (has_work(conn) && dlist_empty(&base->work))
		dlist_append(&conn->shm->base.work, &base->work);
	return moved;
}

/* The countdown to a review serves the second transport too, at no cost. */
static void poll_second_transport(struct smr_shm *shm)
{
	struct smr_ep_ctx *ctx = shm->base.ctx;
	struct smr_transport *second = ctx->transports[1];
	uint32_t polls = second->ops->poll_at_times(second);

	ctx->polls += polls;
	if (ctx->polls % REVIEW_POLLS < polls)
		review(shm);
	shm->polls_to_review = polls;
}

void smr_progress_rest(struct smr_shm *shm)
{
	if (unlikely(shm->base.ctx->state != SMR_EP_CTX_OPEN))
		return;
	if (smr_bell_rang(shm->header))
		answer_bells(shm);
	smr_conns_work(&shm->base, WORK_BATCH, work_on);
	if (shm->polls_to_review > 1)
		shm->polls_to_review--;
	else if (shm->base.ctx->transports[1])
		poll_second_transport(shm);
	else
		review(shm);
}

/* Makes every sender ring from now on, and finds what came without a ring. */
static void stop_all_polling(struct smr_shm *shm)
{
	while (shm->hot_count) {
		cool(shm->hot[0]);
		smr_shm_stop_polling(shm->hot[0]);
	}
	/* With smr_rx_flags_want_bell() and smr_bell_ring_summary(). */
	full_fence();
	if (!shm->unfenced)
		return;
	if (smr_service_has_fences())
		smr_fence_everywhere();
	shm->unfenced = false;
	smr_shm_foreach_conn(shm, conn)
		if (!conn->base.is_closed &&
		    (conn->base.awaiting || smr_consumer_peek(&conn->rx.ring)))
			smr_conn_schedule(&conn->base);
}

bool smr_progress_arm(struct smr_shm *shm)
{
	bool busy;

	smr_shm_ep_begin_sleep(&shm->ep);
	stop_all_polling(shm);
	SMR_FAULT("going-to-sleep");
	if (shm->self)
		smr_progress_visit(shm->self);
	answer_bells(shm);
	busy = smr_conns_work(&shm->base, SIZE_MAX, work_on);
	/* Operations that have just ended may have made room for a trigger. */
	busy |= fire_triggers(shm);
	smr_shm_poll_self_first(shm);
	/* Relaxed: see needs_waking(). */
	atomic_store_explicit(&shm->ep.wants_ticks,
			      !dlist_empty(&shm->base.work) ||
				      smr_ep_ctx_needs_ticks(shm->base.ctx),
			      memory_order_relaxed);
	return !busy;
}
