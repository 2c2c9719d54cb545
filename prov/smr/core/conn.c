/* SPDX-License-Identifier: BSD-2-Clause */
#include "core/conn.h"

int smr_conn_open(struct smr_conn *conn)
{
	struct smr_ep_ctx *ctx = conn->transport->ctx;
	struct smr_peer *peer = conn->peer;

	conn->ctx = ctx;
	dlist_init(&conn->work);
	dlist_init(&conn->backlog);
	dlist_init(&conn->deferred);
	dlist_init(&conn->restrained);
	if (!peer->conn)
		smr_map_set_conn(&ctx->map, peer, conn);
	if (ctx->journal.on_connect && ctx->journal.on_connect(conn)) {
		if (peer->conn == conn)
			smr_map_set_conn(&ctx->map, peer, NULL);
		return -FI_ENOMEM;
	}
	peer->error = 0;
	peer->hung_up = false;
	conn->source->died = false;
	dlist_append(&ctx->conns, &conn->entry);
	ctx->srx->allowance.senders++;
	return 0;
}

void smr_conn_close(struct smr_conn *conn)
{
	if (conn->peer->conn == conn)
		smr_map_set_conn(&conn->ctx->map, conn->peer, NULL);
	dlist_detach(&conn->restrained);
	conn->is_closed = true;
}

static void add_traffic(struct smr_traffic *sum, const struct smr_traffic *more)
{
	sum->sent += more->sent;
	sum->sent_bytes += more->sent_bytes;
	sum->received += more->received;
	sum->received_bytes += more->received_bytes;
}

void smr_conn_release(struct smr_conn *conn)
{
	struct smr_ep_ctx *ctx = conn->ctx;

	add_traffic(&ctx->past, &conn->traffic);
	ctx->srx->allowance.senders--;
	if (ctx->stall.conn == conn)
		ctx->stall.cause = SMR_STALL_NONE;
	dlist_remove(&conn->entry);
	dlist_remove(&conn->work);
	smr_map_put(&ctx->map, conn->source);
	smr_map_put(&ctx->map, conn->peer);
}

/* Those that stay on the list go to its end, so each has its turn. */
bool smr_conns_work(struct smr_transport *transport, size_t budget,
		    bool (*work_on)(struct smr_conn *conn))
{
	struct dlist round;
	bool moved = false;

	dlist_init(&round);
	for (; budget && !dlist_empty(&transport->work); budget--) {
		struct dlist *first = transport->work.next;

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

void smr_conn_update_fastpath(struct smr_conn *conn)
{
	bool clear = conn->has_fastpath && dlist_empty(&conn->backlog) &&
		     !smr_conn_follows_long_access(conn) &&
		     !conn->ctx->journal.before_publish;

	if (conn->peer->conn == conn)
		conn->peer->fast_conn = clear ? conn : NULL;
}

struct smr_traffic smr_ep_ctx_traffic(const struct smr_ep_ctx *ctx)
{
	struct smr_traffic total = ctx->past;

	dlist_foreach(&ctx->conns, struct smr_conn, conn, entry)
		add_traffic(&total, &conn->traffic);
	return total;
}
