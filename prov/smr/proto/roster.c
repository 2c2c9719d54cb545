/* SPDX-License-Identifier: BSD-2-Clause */
#include "proto/roster.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/fault.h"
#include "base/fd.h"
#include "base/log.h"
#include "base/settings.h"
#include "peer/contact.h"
#include "peer/writer.h"
#include "proto/fetch.h"
#include "proto/idle.h"
#include "proto/message.h"
#include "proto/position.h"
#include "proto/progress.h"
#include "proto/recovery.h"
#include "proto/recv.h"
#include "proto/send.h"
#include "proto/transfer.h"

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
	struct smr_port *port = conn->port;

	smr_traffic_add(&port->past, &conn->traffic);
	port->by_channel[conn->link.index] = NULL;
	port->neighbours -= !conn->link.is_own_process;
	port->inbox->allowance.senders--;
	if (port->stall.conn == conn)
		port->stall.cause = SMR_STALL_NONE;
	dlist_remove(&conn->entry);
	dlist_remove(&conn->work);
	smr_map_put(&port->map, conn->source);
	smr_map_put(&port->map, conn->peer);
	smr_station_release(&conn->link);
}

static void sever(struct smr_conn *conn)
{
	if (conn->peer->link == &conn->link)
		smr_map_set_link(&conn->port->map, conn->peer, NULL);
	dlist_detach(&conn->restrained);
	conn->retired = true;
	/* A link that was never used may be a handshake that failed. */
	if (conn->port->config.connected && (conn->confirmed || conn->rx.pos))
		smr_port_part(conn->port);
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
	smr_transfers_abort(conn);
	/* A successor's receives are not this incarnation's to fail. */
	if (died && conn->peer->link == &conn->link) {
		SMR_INFO(EP_DATA, "%s has died\n", conn->link.peer.name.text);
		smr_recv_fail_from(conn->port, conn->source, SMR_EGONE);
		smr_map_note_death(&conn->port->map, conn->source);
		if (conn->port->config.connected)
			smr_recv_fail_all(conn->port, SMR_EGONE);
	}
	sever(conn);
}

void smr_roster_retire(struct smr_conn *conn)
{
	if (!conn->retired) {
		if (!smr_progress_drain(conn)) {
			smr_conn_schedule(conn);
			return;
		}
		end_operations(conn);
	}
	if (smr_link_is_quiet(&conn->link)) {
		smr_transfers_abandon(conn);
		release(conn);
	} else if (!dlist_empty(&conn->transfers)) {
		smr_transfers_abort(conn);
		smr_conn_schedule(conn);
	}
}

static bool index_channel(struct smr_port *port, uint32_t index)
{
	size_t count = 2 * (size_t) index + 2;
	struct smr_conn **grown;

	if (index < port->channel_count)
		return true;
	grown = reallocarray(port->by_channel, count,
			     sizeof(struct smr_conn *));
	if (!grown)
		return false;
	memset(grown + port->channel_count, 0,
	       (count - port->channel_count) * sizeof(struct smr_conn *));
	port->by_channel = grown;
	port->channel_count = count;
	return true;
}

static void init_conn(struct smr_conn *conn)
{
	struct smr_link *link = &conn->link;
	struct dlist *lists[] = {&conn->ops,	    &conn->streams,
				 &conn->backlog,    &conn->transfers,
				 &conn->parked,	    &conn->lazy,
				 &conn->restrained, &conn->work};

	for (size_t i = 0; i < ARRAY_SIZE(lists); i++)
		dlist_init(lists[i]);
	conn->quick_gate = SMR_GATE_NEVER;
	conn->deep_due = link->index < SMR_FIRST_THRIFTY ?
				 smr_settings.deep_pool_after :
				 SIZE_MAX;
	smr_producer_init(&conn->tx, link->out.channel, link->out.header);
	smr_pool_init(&conn->tx_pool, link->out.header, link->out.index);
	if (link->out.narrow)
		smr_pool_narrow(&conn->tx_pool);
	conn->answers_out.thrifty = link->out.index >= SMR_FIRST_THRIFTY;
	conn->answers_in.thrifty = link->index >= SMR_FIRST_THRIFTY;
	smr_consumer_init(&conn->rx, link->in);
	smr_pool_init(&conn->rx_pool, conn->port->header, link->index);
}

/* What an earlier incarnation published comes before anything from this one. */
static bool make_way(struct smr_peer *peer, const struct smr_link *link)
{
	if (!peer->link ||
	    (smr_link_is_gone(link) && !smr_link_is_gone(peer->link)))
		return true;
	smr_roster_retire(smr_conn_of(peer->link));
	return !peer->link;
}

static bool adopt(struct smr_port *port, struct smr_link *link)
{
	struct smr_conn *conn = smr_conn_of(link);
	struct smr_peer *peer = smr_map_get(&port->map, &link->peer.name);
	struct smr_peer *source = smr_map_get(
		&port->map, link->alias ? link->alias : &link->peer.name);

	if (!peer || !source || !index_channel(port, link->index) ||
	    !smr_position_admit(port, link) || !make_way(peer, link)) {
		if (peer)
			smr_map_put(&port->map, peer);
		if (source)
			smr_map_put(&port->map, source);
		return false;
	}
	conn->port = port;
	conn->peer = peer;
	conn->source = source;
	init_conn(conn);
	/* Its predecessor has been heard out. */
	smr_gate_store(link->in, 0);
	if (!peer->link)
		smr_map_set_link(&port->map, peer, link);
	peer->error = 0;
	peer->hung_up = false;
	source->died = false;
	port->by_channel[link->index] = conn;
	dlist_append(&port->conns, &conn->entry);
	if (link->index == SMR_FIRST_CROWDED)
		dlist_foreach(&port->conns, struct smr_conn, each, entry)
			smr_pool_narrow(&each->tx_pool);
	port->neighbours += !conn->link.is_own_process;
	port->inbox->allowance.senders++;
	smr_idle_note_processes((long) port->neighbours + 1);
	smr_recovery_begin(conn);
	/* Its bell may have rung before we knew the channel. */
	smr_conn_schedule(conn);
	if (smr_link_is_gone(link))
		smr_bell_ring(port->header, link->index);
	return true;
}

static void note_failure(struct smr_port *port, struct smr_link *link)
{
	struct smr_peer *peer = smr_map_get(&port->map, &link->peer.name);
	bool hung_up = link->error == -ECONNREFUSED;

	if (peer) {
		/* Its name may be back by now, which one more call shows. */
		if (peer->error == -EAGAIN && (!hung_up || peer->hung_up))
			peer->error = link->error;
		peer->hung_up = hung_up;
		peer->died |= hung_up && peer->recvs && !peer->link;
		smr_map_put(&port->map, peer);
	}
	smr_station_release(link);
}

void smr_roster_take_news(struct smr_port *port)
{
	struct smr_link *link;

	while ((link = smr_station_take_news(&port->station))) {
		if (link->error) {
			note_failure(port, link);
		} else if (!adopt(port, link)) {
			smr_station_put_back(&port->station, link);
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
static void call_ahead(struct smr_port *port, struct smr_peer *first)
{
	struct dlist *at = first->entry.next;

	for (int i = 0; i < CALLS_AHEAD && at != &first->entry;
	     i++, at = at->next) {
		struct smr_peer *peer = owner_of(at, struct smr_peer, entry);

		if (at != &port->map.unlinked && peer->recvs)
			smr_contact_link(&port->station, &peer->name, 0);
	}
}

static int call(struct smr_port *port, struct smr_peer *peer)
{
	int err = peer->error;

	/* Relaxed: see smr_port_part(). */
	if (atomic_load_explicit(&port->has_parted, memory_order_relaxed))
		return -FI_ENOTCONN;
	if (!err || err == -EAGAIN) {
		bool is_first_try = !err;

		peer->error = -EAGAIN;
		err = smr_contact_link(&port->station, &peer->name,
				       smr_now() + CONTACT_WAIT +
					       port->config.patience);
		if (is_first_try && !err)
			call_ahead(port, peer);
		smr_roster_take_news(port);
		err = err ? err : peer->error;
	}
	if (peer->link)
		return 0;
	return !err || err == -EAGAIN ? -FI_EAGAIN : explain_failure(peer, err);
}

int smr_roster_connect(struct smr_port *port, struct smr_peer *peer,
		       struct smr_conn **conn)
{
	int err;

	if (peer->link && smr_link_is_gone(peer->link))
		smr_roster_retire(smr_conn_of(peer->link));
	if (!peer->link)
		smr_roster_take_news(port);
	err = peer->link ? 0 : call(port, peer);
	if (err)
		return err;
	if (smr_link_state(peer->link) != SMR_LINK_OPEN)
		return -FI_EAGAIN;
	*conn = smr_conn_of(peer->link);
	(*conn)->confirmed = true;
	smr_send_review_gate(*conn);
	return 0;
}

void smr_roster_watch(struct smr_port *port, struct smr_peer *peer)
{
	if (smr_contact_link(&port->station, &peer->name, 0) != -ECONNREFUSED ||
	    !smr_map_recalls_death(&port->map, peer))
		return;
	peer->died = true;
	if (!peer->mourned)
		peer->mourned = smr_now();
	if (smr_now() - peer->mourned >= RESTART_GRACE)
		smr_recv_fail_from(port, peer, SMR_EGONE);
}

/* By index, not by list, so that the cache misses overlap. */
static void retire_the_dead(struct smr_port *port)
{
	for (size_t i = 0; i < port->channel_count; i++) {
		struct smr_conn *conn = port->by_channel[i];

		if (conn && unlikely(smr_life_ended(conn->link.life)))
			smr_roster_retire(conn);
	}
}

/*
 * Finds what a peer that was stopped or failed to ring has left. That takes two
 * more pages a peer, so the connections of a crowd take turns. Those that have
 * ended do not count, or they could pile up faster than they are found.
 */
static void inspect_some(struct smr_port *port)
{
	unsigned left = INSPECTIONS;

	for (size_t i = 0; left && i < port->channel_count; i++) {
		struct smr_conn *conn = port->by_channel[port->next_inspected];

		if (++port->next_inspected == port->channel_count)
			port->next_inspected = 0;
		if (!conn)
			continue;
		if (conn->retired || smr_link_is_gone(&conn->link)) {
			smr_roster_retire(conn);
		} else {
			smr_progress_visit(conn);
			left--;
		}
	}
}

void smr_roster_tick(struct smr_port *port)
{
	retire_the_dead(port);
	inspect_some(port);
	smr_map_refresh(&port->map);
	dlist_foreach(&port->map.unlinked, struct smr_peer, peer, entry) {
		if (smr_peer_is_awaited(peer))
			smr_roster_watch(port, peer);
		if (peer->owed)
			peer->owed--;
		if (!peer->recvs || !peer->died)
			peer->mourned = 0;
		smr_map_prune(&port->map, peer);
	}
}

void smr_roster_dismiss(struct smr_port *port)
{
	dlist_foreach(&port->conns, struct smr_conn, conn, entry) {
		smr_send_fail_all(conn, FI_ECANCELED);
		smr_recovery_end(conn);
		if (!conn->retired &&
		    conn->acks.fence.state == SMR_FENCE_MATCHED)
			smr_messages_lift_fence(conn);
		if (conn->retired)
			smr_transfers_abort(conn);
		else
			smr_transfers_close(conn);
		dlist_detach(&conn->restrained);
		conn->retired = true;
	}
}

/* What is left of a dismissed connection's transfers awaits a job. */
static bool abandon_transfers(struct smr_port *port,
			      struct smr_writer_wait *wait)
{
	dlist_foreach(&port->conns, struct smr_conn, conn, entry) {
		if (!conn->retired)
			continue;
		smr_transfers_abort(conn);
		if (!dlist_empty(&conn->transfers) &&
		    smr_writer_is_active(wait, &conn->link,
					 smr_jobs_are_by_cma(conn)))
			return false;
		smr_transfers_abandon(conn);
	}
	return true;
}

void smr_roster_await_writers(struct smr_port *port)
{
	struct smr_writer_wait wait = {0};

	for (;; smr_writer_pause(&wait)) {
		struct smr_guard *held = smr_lock(port->guard);
		bool done = abandon_transfers(port, &wait);

		smr_unlock(held);
		if (done)
			return;
	}
}

void smr_roster_hang_up(struct smr_port *port)
{
	smr_roster_take_news(port);
	dlist_foreach(&port->conns, struct smr_conn, conn, entry)
		if (!conn->retired)
			smr_progress_drain(conn);
	smr_roster_dismiss(port);
	dlist_foreach(&port->conns, struct smr_conn, conn, entry) {
		smr_progress_forget(conn);
		sever(conn);
	}
}
