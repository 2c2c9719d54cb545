/* SPDX-License-Identifier: BSD-2-Clause */
#include "shm/conn_mgr.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/fault.h"
#include "base/fd.h"
#include "base/log.h"
#include "base/settings.h"
#include "core/idle.h"
#include "core/message.h"
#include "core/recv.h"
#include "journal/position.h"
#include "journal/recovery.h"
#include "shm/method/split.h"
#include "shm/poll.h"
#include "shm/rndv.h"
#include "shm/send.h"
#include "shm/setup/ctrl_req.h"
#include "shm/setup/writer_wait.h"

/* A first send sleeps this long for the handshake before it gives -EAGAIN. */
#define CONTACT_WAIT (2 * SMR_MSEC)

/* How many more peers a first send looks at, to call those that are awaited. */
#define CALLS_AHEAD 15

/* How many connections a tick looks at more closely than for a death. */
#define INSPECTIONS 32

/* How long a receive posted for a dead peer waits for it to be restarted. */
#define RESTART_GRACE (2 * SMR_TICK)

static void release(struct smr_conn *conn)
{
	struct smr_ep_ctx *ctx = conn->ctx;

	smr_traffic_add(&ctx->past, &conn->traffic);
	ctx->by_channel[conn->link.index] = NULL;
	ctx->local_peers -= !conn->link.is_own_process;
	ctx->srx->allowance.senders--;
	if (ctx->stall.conn == conn)
		ctx->stall.cause = SMR_STALL_NONE;
	dlist_remove(&conn->entry);
	dlist_remove(&conn->work);
	smr_map_put(&ctx->map, conn->source);
	smr_map_put(&ctx->map, conn->peer);
	smr_shm_ep_release(&conn->link);
}

static void sever(struct smr_conn *conn)
{
	if (conn->peer->link == &conn->link)
		smr_map_set_link(&conn->ctx->map, conn->peer, NULL);
	dlist_detach(&conn->restrained);
	conn->is_closed = true;
	/* A link that was never used may be a handshake that failed. */
	if (conn->ctx->config.connected && (conn->confirmed || conn->rx.pos))
		smr_ep_ctx_disconnect(conn->ctx);
	SMR_FAULT("peer-retired");
	smr_link_close(&conn->link);
}

static void end_operations(struct smr_conn *conn)
{
	bool died =
		conn->damaged || smr_link_state(&conn->link) == SMR_LINK_DEAD;

	smr_progress_forget(conn);
	smr_send_fail_all(conn, SMR_EGONE);
	smr_recovery_end(conn);
	smr_rndv_rxs_abort(conn);
	/* A successor's receives are not this incarnation's to fail. */
	if (died && conn->peer->link == &conn->link) {
		SMR_INFO(EP_DATA, "%s has died\n", conn->link.peer.name.text);
		smr_recv_fail_from(conn->ctx, conn->source, SMR_EGONE);
		smr_map_note_death(&conn->ctx->map, conn->source);
		if (conn->ctx->config.connected)
			smr_recv_fail_all(conn->ctx, SMR_EGONE);
	}
	sever(conn);
}

void smr_conn_mgr_close(struct smr_conn *conn)
{
	if (!conn->is_closed) {
		if (!smr_progress_drain(conn)) {
			smr_conn_schedule(conn);
			return;
		}
		end_operations(conn);
	}
	if (smr_link_is_quiet(&conn->link)) {
		smr_rndv_rxs_abandon(conn);
		release(conn);
	} else if (!dlist_empty(&conn->rndvs)) {
		smr_rndv_rxs_abort(conn);
		smr_conn_schedule(conn);
	}
}

static bool index_channel(struct smr_ep_ctx *ctx, uint32_t index)
{
	size_t count = 2 * (size_t) index + 2;
	struct smr_conn **grown;

	if (index < ctx->channel_count)
		return true;
	grown = reallocarray(ctx->by_channel, count, sizeof(struct smr_conn *));
	if (!grown)
		return false;
	memset(grown + ctx->channel_count, 0,
	       (count - ctx->channel_count) * sizeof(struct smr_conn *));
	ctx->by_channel = grown;
	ctx->channel_count = count;
	return true;
}

static void init_conn(struct smr_conn *conn)
{
	struct smr_link *link = &conn->link;
	struct dlist *lists[] = {
		&conn->ops,    &conn->sar_txs, &conn->backlog,	  &conn->rndvs,
		&conn->parked, &conn->lazy,    &conn->restrained, &conn->work};

	for (size_t i = 0; i < ARRAY_SIZE(lists); i++)
		dlist_init(lists[i]);
	conn->fast_rx_flags = SMR_RX_FLAG_NEVER;
	conn->bulk_due = link->index < SMR_TIER_COMPACT ?
				 smr_settings.deep_pool_after :
				 SIZE_MAX;
	smr_producer_init(&conn->tx, link->out.channel, link->out.header);
	smr_pool_init(&conn->tx_pool, link->out.header, link->out.index);
	if (link->out.half_pool)
		smr_pool_use_half(&conn->tx_pool);
	conn->resp_out.compact = link->out.index >= SMR_TIER_COMPACT;
	conn->resp_in.compact = link->index >= SMR_TIER_COMPACT;
	smr_consumer_init(&conn->rx, link->in);
	smr_pool_init(&conn->rx_pool, conn->ctx->header, link->index);
}

/* What an earlier incarnation published comes before anything from this one. */
static bool make_way(struct smr_peer *peer, const struct smr_link *link)
{
	if (!peer->link ||
	    (smr_link_is_gone(link) && !smr_link_is_gone(peer->link)))
		return true;
	smr_conn_mgr_close(smr_conn_of(peer->link));
	return !peer->link;
}

static bool adopt(struct smr_ep_ctx *ctx, struct smr_link *link)
{
	struct smr_conn *conn = smr_conn_of(link);
	struct smr_peer *peer = smr_map_get(&ctx->map, &link->peer.name);
	struct smr_peer *source = smr_map_get(
		&ctx->map, link->alias ? link->alias : &link->peer.name);

	if (!peer || !source || !index_channel(ctx, link->index) ||
	    !smr_position_admit(ctx, link) || !make_way(peer, link)) {
		if (peer)
			smr_map_put(&ctx->map, peer);
		if (source)
			smr_map_put(&ctx->map, source);
		return false;
	}
	conn->ctx = ctx;
	conn->peer = peer;
	conn->source = source;
	init_conn(conn);
	/* Its predecessor has been heard out. */
	smr_rx_flags_store(link->in, 0);
	if (!peer->link)
		smr_map_set_link(&ctx->map, peer, link);
	peer->error = 0;
	peer->hung_up = false;
	source->died = false;
	ctx->by_channel[link->index] = conn;
	dlist_append(&ctx->conns, &conn->entry);
	if (link->index == SMR_TIER_LARGE)
		dlist_foreach(&ctx->conns, struct smr_conn, each, entry)
			smr_pool_use_half(&each->tx_pool);
	ctx->local_peers += !conn->link.is_own_process;
	ctx->srx->allowance.senders++;
	smr_idle_note_processes((long) ctx->local_peers + 1);
	smr_recovery_begin(conn);
	/* Its bell may have rung before we knew the channel. */
	smr_conn_schedule(conn);
	if (smr_link_is_gone(link))
		smr_bell_ring(ctx->header, link->index);
	return true;
}

static void note_failure(struct smr_ep_ctx *ctx, struct smr_link *link)
{
	struct smr_peer *peer = smr_map_get(&ctx->map, &link->peer.name);
	bool hung_up = link->error == -ECONNREFUSED;

	if (peer) {
		/* Its name may be back by now, which one more call shows. */
		if (peer->error == -EAGAIN && (!hung_up || peer->hung_up))
			peer->error = link->error;
		peer->hung_up = hung_up;
		peer->died |= hung_up && peer->recvs && !peer->link;
		smr_map_put(&ctx->map, peer);
	}
	smr_shm_ep_release(link);
}

void smr_conn_mgr_accept(struct smr_ep_ctx *ctx)
{
	struct smr_link *link;

	while ((link = smr_shm_ep_take_pending(&ctx->shm))) {
		if (link->error) {
			note_failure(ctx, link);
		} else if (!adopt(ctx, link)) {
			smr_shm_ep_put_back(&ctx->shm, link);
			return;
		}
	}
}

static int explain_failure(struct smr_peer *peer, int err)
{
	const char *name = peer->name.text;

	peer->error = 0;
	peer->hung_up = false;
	if (err == -ECONNREFUSED) {
		SMR_WARN(EP_DATA,
			 "no endpoint is open at %s; start it first, with the "
			 "same FI_SMR_DIR or network namespace\n",
			 name);
		return -FI_EHOSTUNREACH;
	}
	if (err == -EISCONN) {
		SMR_WARN(EP_DATA,
			 "%s refuses this endpoint; one of type FI_EP_MSG "
			 "talks only to the peer that it is connected to\n",
			 name);
		return -FI_EHOSTUNREACH;
	}
	if (err == -EACCES)
		SMR_WARN(EP_DATA,
			 "%s is not certainly this user's; run both processes "
			 "as one user, mapped in each user namespace\n",
			 name);
	else
		SMR_WARN(EP_DATA, "cannot reach %s: %s\n", name,
			 smr_explain(err));
	return err;
}

/*
 * The next tick would call the peers that receives are directed at. Doing it
 * now lets one turn on the core serve many handshakes.
 */
static void call_ahead(struct smr_ep_ctx *ctx, struct smr_peer *first)
{
	struct dlist *at = first->entry.next;

	for (int i = 0; i < CALLS_AHEAD && at != &first->entry;
	     i++, at = at->next) {
		struct smr_peer *peer = owner_of(at, struct smr_peer, entry);

		if (at != &ctx->map.unlinked && peer->recvs)
			smr_ctrl_link(&ctx->shm, &peer->name, 0);
	}
}

static int call(struct smr_ep_ctx *ctx, struct smr_peer *peer)
{
	int err = peer->error;

	/* Relaxed: see smr_ep_ctx_disconnect(). */
	if (atomic_load_explicit(&ctx->is_disconnected, memory_order_relaxed))
		return -FI_ENOTCONN;
	if (!err || err == -EAGAIN) {
		bool is_first_try = !err;

		peer->error = -EAGAIN;
		err = smr_ctrl_link(&ctx->shm, &peer->name,
				    smr_now() + CONTACT_WAIT +
					    ctx->config.timeout);
		if (is_first_try && !err)
			call_ahead(ctx, peer);
		smr_conn_mgr_accept(ctx);
		err = err ? err : peer->error;
	}
	if (peer->link)
		return 0;
	return !err || err == -EAGAIN ? -FI_EAGAIN : explain_failure(peer, err);
}

int smr_conn_mgr_connect(struct smr_ep_ctx *ctx, struct smr_peer *peer,
			 struct smr_conn **conn)
{
	int err;

	if (peer->link && smr_link_is_gone(peer->link))
		smr_conn_mgr_close(smr_conn_of(peer->link));
	if (!peer->link)
		smr_conn_mgr_accept(ctx);
	err = peer->link ? 0 : call(ctx, peer);
	if (err)
		return err;
	if (smr_link_state(peer->link) != SMR_LINK_OPEN)
		return -FI_EAGAIN;
	*conn = smr_conn_of(peer->link);
	(*conn)->confirmed = true;
	smr_send_update_fastpath(*conn);
	return 0;
}

void smr_conn_mgr_watch(struct smr_ep_ctx *ctx, struct smr_peer *peer)
{
	if (smr_ctrl_link(&ctx->shm, &peer->name, 0) != -ECONNREFUSED ||
	    !smr_map_recalls_death(&ctx->map, peer))
		return;
	peer->died = true;
	if (!peer->dead_since)
		peer->dead_since = smr_now();
	if (smr_now() - peer->dead_since >= RESTART_GRACE)
		smr_recv_fail_from(ctx, peer, SMR_EGONE);
}

/* By index, not by list, so that the cache misses overlap. */
static void close_dead_conns(struct smr_ep_ctx *ctx)
{
	for (size_t i = 0; i < ctx->channel_count; i++) {
		struct smr_conn *conn = ctx->by_channel[i];

		if (conn && unlikely(smr_liveness_ended(conn->link.liveness)))
			smr_conn_mgr_close(conn);
	}
}

/*
 * Finds what a peer that was stopped or failed to ring has left. That takes two
 * more pages a peer, so the connections of a crowd take turns. Those that have
 * ended do not count, or they could pile up faster than they are found.
 */
static void inspect_some(struct smr_ep_ctx *ctx)
{
	unsigned left = INSPECTIONS;

	for (size_t i = 0; left && i < ctx->channel_count; i++) {
		struct smr_conn *conn = ctx->by_channel[ctx->next_inspected];

		if (++ctx->next_inspected == ctx->channel_count)
			ctx->next_inspected = 0;
		if (!conn)
			continue;
		if (conn->is_closed || smr_link_is_gone(&conn->link)) {
			smr_conn_mgr_close(conn);
		} else {
			smr_progress_visit(conn);
			left--;
		}
	}
}

void smr_conn_mgr_tick(struct smr_ep_ctx *ctx)
{
	close_dead_conns(ctx);
	inspect_some(ctx);
	smr_map_refresh(&ctx->map);
	dlist_foreach(&ctx->map.unlinked, struct smr_peer, peer, entry) {
		if (smr_peer_is_awaited(peer))
			smr_conn_mgr_watch(ctx, peer);
		if (peer->owed)
			peer->owed--;
		if (!peer->recvs || !peer->died)
			peer->dead_since = 0;
		smr_map_prune(&ctx->map, peer);
	}
}

void smr_conn_mgr_drop_all(struct smr_ep_ctx *ctx)
{
	dlist_foreach(&ctx->conns, struct smr_conn, conn, entry) {
		smr_send_fail_all(conn, FI_ECANCELED);
		smr_recovery_end(conn);
		if (!conn->is_closed &&
		    conn->acks.fence.state == SMR_FENCE_MATCHED)
			smr_messages_lift_fence(conn);
		if (conn->is_closed)
			smr_rndv_rxs_abort(conn);
		else
			smr_rndv_rxs_close(conn);
		dlist_detach(&conn->restrained);
		conn->is_closed = true;
	}
}

/* What is left of a dismissed connection's transfers awaits a chunk. */
static bool abandon_rndvs(struct smr_ep_ctx *ctx, struct smr_writer_wait *wait)
{
	dlist_foreach(&ctx->conns, struct smr_conn, conn, entry) {
		if (!conn->is_closed)
			continue;
		smr_rndv_rxs_abort(conn);
		if (!dlist_empty(&conn->rndvs) &&
		    smr_writer_is_active(wait, &conn->link,
					 smr_chunks_are_by_cma(conn)))
			return false;
		smr_rndv_rxs_abandon(conn);
	}
	return true;
}

void smr_conn_mgr_await_writers(struct smr_ep_ctx *ctx)
{
	struct smr_writer_wait wait = {0};

	for (;; smr_writer_pause(&wait)) {
		struct smr_lock *held = smr_lock(ctx->lock);
		bool done = abandon_rndvs(ctx, &wait);

		smr_unlock(held);
		if (done)
			return;
	}
}

void smr_conn_mgr_disconnect_all(struct smr_ep_ctx *ctx)
{
	smr_conn_mgr_accept(ctx);
	dlist_foreach(&ctx->conns, struct smr_conn, conn, entry)
		if (!conn->is_closed)
			smr_progress_drain(conn);
	smr_conn_mgr_drop_all(ctx);
	dlist_foreach(&ctx->conns, struct smr_conn, conn, entry) {
		smr_progress_forget(conn);
		sever(conn);
	}
}
