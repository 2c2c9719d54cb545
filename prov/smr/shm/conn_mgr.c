/* SPDX-License-Identifier: BSD-2-Clause */
#include "shm/conn_mgr.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/fault.h"
#include "base/fd.h"
#include "core/conn_work.h"
#include "core/idle.h"
#include "shm/message.h"
#include "shm/method/ipc.h"
#include "shm/method/method.h"
#include "shm/method/split.h"
#include "shm/op.h"
#include "shm/receive.h"
#include "shm/send.h"
#include "shm/setup/ctrl.h"
#include "shm/setup/writer_wait.h"

/* A first send sleeps this long for the handshake before it gives -EAGAIN. */
#define CONTACT_WAIT (2 * SMR_MSEC)

/* How many more peers a first send may contact ahead of need. */
#define CONNECTS_AHEAD 15

/* How many connections a tick looks at more closely than for a death. */
#define INSPECTIONS 32

static enum smr_conn_state conn_state(const struct smr_conn *conn)
{
	return smr_link_state(&smr_shm_conn_of(conn)->link);
}

static unsigned conn_restraints(const struct smr_conn *conn)
{
	return smr_shm_restraints(smr_shm_conn_of(conn));
}

static void conn_restrain(struct smr_conn *base, unsigned restraints)
{
	struct smr_shm_conn *conn = smr_shm_conn_of(base);
	unsigned before = conn->rx.flags >> SMR_RX_RESTRAINTS_SHIFT;

	smr_shm_set_rx_flags(conn, restraints << SMR_RX_RESTRAINTS_SHIFT,
			     (before & ~restraints) << SMR_RX_RESTRAINTS_SHIFT);
	if (before & SMR_RESTRAIN_THROTTLED)
		smr_link_notify(&conn->link);
}

static const struct smr_conn_ops conn_ops = {
	.state = conn_state,
	.send = smr_shm_send,
	.start_recv = smr_shm_start_recv,
	.discard = smr_shm_discard,
	.restrain = conn_restrain,
	.restraints = conn_restraints,
};

static void release(struct smr_shm_conn *conn)
{
	conn->shm->by_channel[conn->link.index] = NULL;
	conn->base.ctx->local_peers -= !conn->link.is_own_process;
	smr_conn_release(&conn->base);
	smr_shm_ep_release(&conn->link);
}

static void fail_sends(struct smr_shm_conn *conn, int err)
{
	smr_ops_fail(conn, err);
	smr_sar_txs_abort(conn);
	smr_conn_abort(&conn->base, err);
	free(conn->tx.tuner);
	conn->tx.tuner = NULL;
}

static void forget(struct smr_shm_conn *conn)
{
	smr_shm_stop_polling(conn);
	if (conn->shm->self == conn)
		conn->shm->self = NULL;
	dlist_detach(&conn->base.work);
}

static void sever(struct smr_shm_conn *conn)
{
	smr_conn_close(&conn->base);
	/* A link that was never used may be a handshake that failed. */
	if (conn->base.ctx->config.connected &&
	    (conn->base.has_fastpath || conn->rx.ring.pos))
		smr_ep_ctx_disconnect(conn->base.ctx);
	SMR_FAULT("peer-retired");
	smr_link_close(&conn->link);
}

static void end_operations(struct smr_shm_conn *conn)
{
	bool died =
		conn->damaged || smr_link_state(&conn->link) == SMR_CONN_DEAD;

	forget(conn);
	fail_sends(conn, SMR_EGONE);
	smr_rndv_rxs_abort(conn);
	if (died)
		smr_conn_note_death(&conn->base);
	sever(conn);
}

void smr_conn_mgr_close(struct smr_shm_conn *conn)
{
	if (!conn->base.is_closed) {
		if (!smr_progress_drain(conn)) {
			smr_conn_schedule(&conn->base);
			return;
		}
		end_operations(conn);
	}
	if (smr_link_is_quiet(&conn->link)) {
		smr_rndv_rxs_abandon(conn);
		release(conn);
	} else if (!dlist_empty(&conn->rx.rndvs)) {
		smr_rndv_rxs_abort(conn);
		smr_conn_schedule(&conn->base);
	}
}

static bool index_channel(struct smr_shm *shm, uint32_t index)
{
	size_t count = 2 * (size_t) index + 2;
	struct smr_shm_conn **grown;

	if (index < shm->channel_count)
		return true;
	grown = reallocarray(shm->by_channel, count,
			     sizeof(struct smr_shm_conn *));
	if (!grown)
		return false;
	memset(grown + shm->channel_count, 0,
	       (count - shm->channel_count) * sizeof(struct smr_shm_conn *));
	shm->by_channel = grown;
	shm->channel_count = count;
	return true;
}

static void init_conn(struct smr_shm_conn *conn)
{
	struct smr_link *link = &conn->link;

	dlist_init(&conn->tx.ops);
	dlist_init(&conn->tx.sar_txs);
	dlist_init(&conn->rx.rndvs);
	dlist_init(&conn->rx.parked);
	conn->tx.bulk_due = link->index < SMR_TIER_COMPACT ?
				    smr_settings.deep_pool_after :
				    SIZE_MAX;
	smr_producer_init(&conn->tx.ring, link->out.channel, link->out.header);
	smr_pool_init(&conn->tx.pool, link->out.header, link->out.index);
	if (link->out.half_pool)
		smr_pool_use_half(&conn->tx.pool);
	conn->rx.resp.compact = link->out.index >= SMR_TIER_COMPACT;
	conn->tx.resp.compact = link->index >= SMR_TIER_COMPACT;
	smr_consumer_init(&conn->rx.ring, link->in);
	smr_pool_init(&conn->rx.pool, conn->shm->header, link->index);
}

/*
 * Closes an earlier incarnation's connection, whose messages must come first.
 */
static bool make_way(struct smr_peer *peer, const struct smr_link *link)
{
	if (!peer->conn || (smr_link_is_gone(link) &&
			    conn_state(peer->conn) < SMR_CONN_CLOSED))
		return true;
	smr_conn_mgr_close(smr_shm_conn_of(peer->conn));
	return !peer->conn;
}

static bool open_conn(struct smr_shm *shm, struct smr_shm_conn *conn)
{
	struct smr_map *map = &shm->base.ctx->map;
	const struct smr_link *link = &conn->link;
	struct smr_conn *base = &conn->base;

	conn->shm = shm;
	*base = (struct smr_conn){
		.ops = &conn_ops,
		.transport = &shm->base,
		.peer = smr_map_get(map, &link->peer.name),
		.source = smr_map_get(map, link->alias ? link->alias :
							 &link->peer.name),
		.info = {link->peer.journal, link->peer.rank,
			 link->peer.is_restored},
	};
	if (base->peer && base->source && index_channel(shm, link->index) &&
	    make_way(base->peer, link) && !smr_conn_open(base))
		return true;
	if (base->peer)
		smr_map_put(map, base->peer);
	if (base->source)
		smr_map_put(map, base->source);
	return false;
}

static bool adopt(struct smr_shm *shm, struct smr_link *link)
{
	struct smr_shm_conn *conn = owner_of(link, struct smr_shm_conn, link);
	struct smr_ep_ctx *ctx = shm->base.ctx;

	if (!open_conn(shm, conn))
		return false;
	init_conn(conn);
	/* Clears SMR_RX_FLAG_BEHIND: direct RMA may start. */
	smr_rx_flags_store(link->in, 0);
	shm->by_channel[link->index] = conn;
	if (link->index == SMR_TIER_LARGE)
		smr_shm_foreach_conn(shm, each) {
			smr_pool_use_half(&each->tx.pool);
			smr_swap_end(each);
		}
	ctx->local_peers += !link->is_own_process;
	smr_idle_note_processes((long) ctx->local_peers + 1);
	/* Its bell may have rung before we knew the channel. */
	smr_conn_schedule(&conn->base);
	if (smr_link_is_gone(link))
		smr_bell_ring(shm->header, link->index);
	/* It may have gone back to sleep, while waiting to ask for a replay. */
	else if (link->peer.is_restored &&
		 smr_link_state(link) == SMR_CONN_OPEN)
		smr_link_notify(link);
	return true;
}

static void note_failure(struct smr_shm *shm, struct smr_link *link)
{
	struct smr_peer *peer =
		smr_map_get(&shm->base.ctx->map, &link->peer.name);
	bool hung_up = link->error == -ECONNREFUSED;

	if (peer) {
		/* It may have restarted: try once more before failing. */
		if (peer->error == -EAGAIN && (!hung_up || peer->hung_up))
			peer->error = link->error;
		peer->hung_up = hung_up;
		peer->died |= hung_up && peer->recvs && !peer->conn;
		smr_map_put(&shm->base.ctx->map, peer);
	}
	smr_shm_ep_release(link);
}

void smr_conn_mgr_accept(struct smr_shm *shm)
{
	struct smr_link *link;

	while ((link = smr_shm_ep_take_pending(&shm->ep))) {
		if (link->error) {
			note_failure(shm, link);
		} else if (!adopt(shm, link)) {
			smr_shm_ep_put_back(&shm->ep, link);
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
 * The next tick would contact the peers that receives are directed at. Doing it
 * now lets one time slice serve many handshakes.
 */
static void connect_ahead(struct smr_shm *shm, struct smr_peer *first)
{
	struct dlist *at = first->entry.next;

	for (int i = 0; i < CONNECTS_AHEAD && at != &first->entry;
	     i++, at = at->next) {
		struct smr_peer *peer = owner_of(at, struct smr_peer, entry);

		if (at != &shm->base.ctx->map.unlinked && peer->recvs)
			smr_ctrl_link(&shm->ep, &peer->name, 0);
	}
}

static int call(struct smr_shm *shm, struct smr_peer *peer)
{
	int err = peer->error;

	/* Relaxed: see smr_ep_ctx_disconnect(). */
	if (atomic_load_explicit(&shm->base.ctx->is_disconnected,
				 memory_order_relaxed))
		return -FI_ENOTCONN;
	if (!err || err == -EAGAIN) {
		bool is_first_try = !err;

		peer->error = -EAGAIN;
		err = smr_ctrl_link(&shm->ep, &peer->name,
				    smr_now() + CONTACT_WAIT +
					    shm->base.ctx->config.timeout);
		if (is_first_try && !err)
			connect_ahead(shm, peer);
		smr_conn_mgr_accept(shm);
		err = err ? err : peer->error;
	}
	if (peer->conn)
		return 0;
	return !err || err == -EAGAIN ? -FI_EAGAIN : explain_failure(peer, err);
}

static void note_if_self(struct smr_shm_conn *conn)
{
	if (!conn->link.is_own_process ||
	    !smr_name_equal(&conn->base.peer->name,
			    &conn->base.ctx->listener.name))
		return;
	conn->shm->self = conn;
	smr_shm_poll_self_first(conn->shm);
}

int smr_conn_mgr_connect(struct smr_transport *transport, struct smr_peer *peer)
{
	struct smr_shm *shm = smr_shm_of(transport);
	int err;

	if (likely(peer->conn && peer->conn->has_fastpath &&
		   conn_state(peer->conn) == SMR_CONN_OPEN))
		return 0;
	if (peer->conn && conn_state(peer->conn) >= SMR_CONN_CLOSED)
		smr_conn_mgr_close(smr_shm_conn_of(peer->conn));
	if (!peer->conn)
		smr_conn_mgr_accept(shm);
	err = peer->conn ? 0 : call(shm, peer);
	if (err)
		return err;
	if (conn_state(peer->conn) != SMR_CONN_OPEN)
		return -FI_EAGAIN;
	/* The peer's channel is now known to be ours to write. */
	peer->conn->has_fastpath = true;
	smr_conn_update_fastpath(peer->conn);
	note_if_self(smr_shm_conn_of(peer->conn));
	return 0;
}

/*
 * Finds commands from a peer that was stopped before it rang. That touches two
 * more pages for each peer, so connections take turns. Those that have ended do
 * not count, or they could pile up faster than they are found.
 */
static void inspect_some(struct smr_shm *shm)
{
	unsigned left = INSPECTIONS;

	for (size_t i = 0; left && i < shm->channel_count; i++) {
		struct smr_shm_conn *conn =
			shm->by_channel[shm->next_inspected];

		if (++shm->next_inspected == shm->channel_count)
			shm->next_inspected = 0;
		if (!conn)
			continue;
		if (conn->base.is_closed || smr_link_is_gone(&conn->link)) {
			smr_conn_mgr_close(conn);
		} else {
			smr_progress_visit(conn);
			if (conn->rx.ipc_process)
				smr_ipc_tidy(conn);
			left--;
		}
	}
}

void smr_conn_mgr_tick(struct smr_shm *shm)
{
	smr_shm_foreach_conn(shm, conn)
		if (unlikely(smr_liveness_ended(conn->link.liveness)))
			smr_conn_mgr_close(conn);
	inspect_some(shm);
}

void smr_conn_mgr_drop_all(struct smr_shm *shm)
{
	smr_shm_foreach_conn(shm, conn) {
		fail_sends(conn, FI_ECANCELED);
		if (!conn->base.is_closed &&
		    conn->rx.acks.fence.state == SMR_FENCE_MATCHED)
			smr_shm_lift_fence(conn);
		if (conn->base.is_closed)
			smr_rndv_rxs_abort(conn);
		else
			smr_rndv_rxs_close(conn);
		dlist_detach(&conn->base.restrained);
		conn->base.is_closed = true;
	}
}

/* False while a closed connection's peer may still be writing a chunk. */
static bool abandon_rndvs(struct smr_shm *shm, struct smr_writer_wait *wait)
{
	smr_shm_foreach_conn(shm, conn) {
		if (!conn->base.is_closed)
			continue;
		smr_rndv_rxs_abort(conn);
		if (!dlist_empty(&conn->rx.rndvs) &&
		    smr_writer_is_active(wait, &conn->link,
					 smr_chunks_are_by_cma(conn)))
			return false;
		smr_rndv_rxs_abandon(conn);
	}
	return true;
}

void smr_conn_mgr_await_writers(struct smr_transport *transport)
{
	struct smr_shm *shm = smr_shm_of(transport);
	struct smr_writer_wait wait = {0};

	for (;; smr_writer_pause(&wait)) {
		struct smr_lock *held = smr_lock(shm->base.ctx->lock);
		bool done = abandon_rndvs(shm, &wait);

		smr_unlock(held);
		if (done)
			return;
	}
}

void smr_conn_mgr_disconnect_all(struct smr_transport *transport)
{
	struct smr_shm *shm = smr_shm_of(transport);

	smr_conn_mgr_accept(shm);
	smr_shm_foreach_conn(shm, conn)
		if (!conn->base.is_closed)
			smr_progress_drain(conn);
	smr_conn_mgr_drop_all(shm);
	smr_shm_foreach_conn(shm, conn) {
		forget(conn);
		sever(conn);
	}
}
