/* SPDX-License-Identifier: BSD-2-Clause */
/* The life of a connection to a remote peer. */
#include "net/conn_mgr.h"

#include "base/route.h"
#include "core/conn_work.h"
#include "net/message.h"
#include "net/op.h"
#include "net/restart.h"
#include "net/rma_target.h"
#include "net/send.h"

#define WORK_BATCH 64

/* The pieces that a peer sent before it closed may complete after its BYE. */
#define TICKS_TO_CANCEL 2

/* A carrier that has not given a piece back by then never will. */
#define TICKS_TO_RESTART 6

static enum smr_conn_state conn_state(const struct smr_conn *base)
{
	struct smr_net_conn *conn = smr_net_conn_of(base);
	enum smr_conn_state state;

	smr_net_lock(conn->net);
	state = conn->link->state;
	smr_net_unlock(conn->net);
	return state;
}

static unsigned conn_restraints(const struct smr_conn *base)
{
	struct smr_net_conn *conn = smr_net_conn_of(base);
	unsigned restraints;

	smr_net_lock(conn->net);
	restraints = conn->link->restraints_in;
	smr_net_unlock(conn->net);
	return restraints;
}

static void conn_restrain(struct smr_conn *base, unsigned restraints)
{
	struct smr_net_conn *conn = smr_net_conn_of(base);

	smr_net_lock(conn->net);
	conn->link->restraints_out = (uint8_t) restraints;
	smr_net_tell(conn,
		     (struct smr_packet_header){.kind = SMR_PACKET_STATUS});
	smr_net_unlock(conn->net);
}

static const struct smr_conn_ops conn_ops = {
	.state = conn_state,
	.send = smr_net_send,
	.start_recv = smr_net_start_recv,
	.discard = smr_net_discard,
	.restrain = conn_restrain,
	.restraints = conn_restraints,
};

static int open_conn(struct smr_net *net, struct smr_net_link *link)
{
	struct smr_net_conn *conn = calloc(1, sizeof(*conn));
	struct smr_peer *peer;
	struct smr_name name;

	smr_route_name(&link->route, &name);
	peer = conn ? smr_map_get(&net->base.ctx->map, &name) : NULL;
	if (!peer) {
		free(conn);
		return smr_out_of_memory("a connection");
	}
	peer->refs++;
	peer->route = &link->route;
	conn->base = (struct smr_conn){.ops = &conn_ops,
				       .transport = &net->base,
				       .peer = peer,
				       .source = peer,
				       .info.rank = link->rank};
	conn->net = net;
	conn->link = link;
	dlist_init(&conn->ops);
	dlist_init(&conn->rndvs);
	dlist_init(&conn->pulls);
	dlist_init(&conn->unsent);
	dlist_init(&conn->pieces);
	dlist_append(&net->conns, &conn->entry);
	link->conn = conn;
	/* Only a journal can make this fail, and none has remote peers. */
	return smr_conn_open(&conn->base);
}

static bool has_journal(const struct smr_net *net)
{
	return net->base.ctx->journal.on_connect;
}

static int refuse_for_journal(const struct smr_name *name)
{
	smr_tell_user("%s is on another machine, and an endpoint that restores "
		      "a journal has only local peers; run both on one machine",
		      name->text);
	return -FI_EOPNOTSUPP;
}

/* Returns -FI_ECONNREFUSED for an endpoint that has closed or died. */
static int reach(struct smr_net *net, const struct smr_name *name,
		 struct smr_net_link **link)
{
	struct smr_route route;

	if (has_journal(net))
		return refuse_for_journal(name);
	if (!smr_addr_table_route(net->base.ctx->map.table, name, &route))
		return -FI_ECONNREFUSED;
	*link = smr_net_link_get(&net->links, &route);
	if (!*link)
		return smr_out_of_memory("a connection");
	if ((*link)->state != SMR_CONN_OPEN)
		return -FI_ECONNREFUSED;
	return (*link)->conn ? 0 : open_conn(net, *link);
}

/* Sends nothing yet. If the peer stays silent, a ping will look for it. */
int smr_net_contact(struct smr_transport *transport,
		    const struct smr_name *name, uint64_t deadline)
{
	struct smr_net *net = smr_net_of(transport);
	struct smr_net_link *link;
	int err;

	if (has_journal(net))
		return -FI_EOPNOTSUPP;
	smr_net_lock(net);
	err = reach(net, name, &link);
	smr_net_unlock(net);
	return err;
}

int smr_net_connect(struct smr_transport *transport, struct smr_peer *peer)
{
	struct smr_net *net = smr_net_of(transport);
	struct smr_net_link *link;
	int err;

	if (likely(peer->conn)) {
		err = conn_state(peer->conn) == SMR_CONN_OPEN ?
			      0 :
			      -FI_ECONNREFUSED;
	} else {
		smr_net_lock(net);
		err = reach(net, &peer->name, &link);
		smr_net_unlock(net);
	}
	if (err != -FI_ECONNREFUSED)
		return err;
	SMR_WARN(EP_DATA, "%s has closed or is lost\n", peer->name.text);
	return -FI_EHOSTUNREACH;
}

int smr_net_deliver(struct smr_net_links *links, struct smr_net_link *link,
		    const struct smr_packet *packet)
{
	struct smr_net *net = owner_of(links, struct smr_net, links);

	if (unlikely(has_journal(net))) {
		smr_net_link_fail(links, link,
				  "an endpoint that restores a journal has "
				  "only local peers");
		return 0;
	}
	if (unlikely(!link->conn) && open_conn(net, link))
		return -FI_ENOMEM;
	link->conn->base.info.rank = link->rank;
	if (packet->header.kind <= SMR_OP_TAGGED)
		return smr_net_take_message(link->conn, packet);
	if (smr_packet_is_request(&packet->header))
		return smr_net_serve(link->conn, packet);
	return smr_net_op_receive(link->conn, packet);
}

static bool work_on(struct smr_conn *base)
{
	struct smr_net_conn *conn = smr_net_conn_of(base);
	bool moved = smr_net_pieces_advance(conn);

	if (conn->fence)
		moved |= smr_net_lift_fence(conn);
	if (smr_conn_has_work(base))
		moved |= smr_conn_progress(base);
	if ((conn->fence || smr_conn_has_work(base)) &&
	    dlist_empty(&base->work))
		dlist_append(&conn->net->base.work, &base->work);
	return moved;
}

static void release(struct smr_net_conn *conn)
{
	smr_net_pieces_abort(conn);
	smr_net_ops_abort(conn);
	smr_net_messages_abort(conn);
	smr_conn_abort(&conn->base, SMR_EGONE);
	if (conn->link->state == SMR_CONN_DEAD)
		smr_conn_note_death(&conn->base);
	smr_conn_close(&conn->base);
	smr_conn_release(&conn->base);
	conn->link->conn = NULL;
	dlist_remove(&conn->entry);
	free(conn);
}

/* A carrier may drop its connection, and its posts, when the address goes. */
static void take_back_pieces(struct smr_net_conn *conn)
{
	struct smr_net_links *links = &conn->net->links;
	uint64_t ticks = links->ticks - conn->ended_at;

	if (!conn->was_cancelled &&
	    (conn->link->state == SMR_CONN_DEAD || ticks >= TICKS_TO_CANCEL)) {
		conn->was_cancelled = true;
		smr_net_pieces_cancel(conn);
		smr_net_link_forget_address(links, conn->link);
	} else if (ticks >= TICKS_TO_RESTART) {
		smr_net_restart_request(links);
	}
}

/* What a peer sent before its end is delivered first. */
static bool end_conns(struct smr_net *net)
{
	struct smr_net_links *links = &net->links;
	bool moved = false;

	if (!dlist_empty(&links->inbox))
		return false;
	dlist_foreach(&links->ended, struct smr_net_link, link, entry) {
		smr_net_links_retire(links, link);
		if (!link->conn)
			continue;
		link->conn->ended_at = links->ticks;
		dlist_remove(&link->conn->entry);
		dlist_append(&net->ending, &link->conn->entry);
	}
	dlist_foreach(&net->ending, struct smr_net_conn, conn, entry) {
		if (!dlist_empty(&conn->pieces))
			take_back_pieces(conn);
		if (dlist_empty(&conn->pieces)) {
			release(conn);
			moved = true;
		}
	}
	return moved;
}

bool smr_net_conns_progress(struct smr_net *net)
{
	bool moved = !dlist_empty(&net->links.pieces);

	smr_net_pieces_finish(net);
	if (!dlist_empty(&net->base.work))
		moved |= smr_conns_work(
			&net->base,
			net->base.ctx->arming ? SIZE_MAX : WORK_BATCH, work_on);
	return end_conns(net) || moved;
}

void smr_net_conns_close(struct smr_net *net)
{
	struct smr_net_links *links = &net->links;

	/* A restart would hold up the BYEs, so its wait begins again. */
	smr_net_restart_abandon(links);
	dlist_foreach(&net->ending, struct smr_net_conn, conn, entry)
		if (conn->was_cancelled)
			conn->ended_at = links->ticks;
	dlist_foreach(&links->open, struct smr_net_link, link, entry)
		smr_net_link_close(links, link);
	smr_net_links_drop_inbox(links);
	smr_net_conns_progress(net);
}

void smr_net_conns_tick(struct smr_net *net)
{
	dlist_foreach(&net->conns, struct smr_net_conn, conn, entry)
		conn->link->is_awaited =
			conn->base.peer->recvs || conn->base.receiving ||
			!dlist_empty(&conn->ops) ||
			!dlist_empty(&conn->rndvs) ||
			conn->link->restraints_in & SMR_RESTRAIN_THROTTLED;
}
