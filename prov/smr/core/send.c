/* SPDX-License-Identifier: BSD-2-Clause */
#include "core/send.h"

#include <stdlib.h>

#include "base/host.h"
#include "core/stall.h"
#include "mem/hmem/device.h"

/* A request in the backlog, with its payload if that is injected. */
struct held_request {
	struct dlist entry;
	struct smr_request request;
	uint8_t payload[];
};

/* Recording cannot fail, so the journal gets a device's bytes beforehand. */
static NOINLINE int send_recorded_from_device(struct smr_conn *conn,
					      const struct smr_request *request)
{
	uint8_t *space = malloc(request->len);
	struct smr_request staged;
	int err = -SMR_ECOPY;

	if (!space)
		return smr_out_of_memory("a device's message in the journal");
	if (smr_request_stage(&staged, space, request)) {
		conn->unrecorded = &staged;
		err = conn->ops->send(conn, request);
		conn->unrecorded = NULL;
	}
	free(space);
	return err;
}

static int dispatch(struct smr_conn *conn, const struct smr_request *request)
{
	const struct smr_journal *journal = &conn->ctx->journal;
	int err;

	conn->fenced |= !!(request->flags & FI_FENCE);
	if (likely(!journal->before_publish) || smr_request_is_access(request))
		return conn->ops->send(conn, request);
	err = journal->before_publish(conn, request, SMR_PUBLISH_RESERVE);
	if (err)
		return err;
	if (!iov_is_host(&request->payload))
		return send_recorded_from_device(conn, request);
	conn->unrecorded = request;
	err = conn->ops->send(conn, request);
	conn->unrecorded = NULL;
	return err;
}

/* Commands are served in order, but an operation may end long after that. */
static bool must_wait(const struct smr_conn *conn,
		      const struct smr_request *request)
{
	return (request->flags & FI_FENCE && conn->awaiting) ||
	       smr_conn_follows_long_access(conn);
}

static int hold(struct smr_conn *conn, const struct smr_request *request)
{
	/* In the backlog, it could take room that a replay needs. */
	const struct smr_journal *journal = &conn->ctx->journal;
	int err = journal->before_publish && !smr_request_is_access(request) ?
			  journal->before_publish(conn, request,
						  SMR_PUBLISH_CHECK) :
			  0;
	struct held_request *held;

	if (err)
		return err;
	held = malloc(sizeof(*held) + smr_request_injected(request));
	if (!held)
		return smr_out_of_memory("an operation that must wait");
	smr_request_keep(&held->request, held->payload, request);
	dlist_append(&conn->backlog, &held->entry);
	conn->ctx->ops_open++;
	smr_conn_update_fastpath(conn);
	return 0;
}

static void drop(struct smr_conn *conn, struct held_request *held, int err)
{
	struct smr_tx_comp tx_comp = smr_tx_comp_for(&held->request);

	if (err)
		smr_tx_comp_write(conn->ctx, &tx_comp, err);
	dlist_remove(&held->entry);
	free(held);
	conn->ctx->ops_open--;
	smr_conn_update_fastpath(conn);
}

bool smr_send_backlog(struct smr_conn *conn)
{
	bool moved = false;

	dlist_foreach(&conn->backlog, struct held_request, held, entry) {
		int err;

		if (must_wait(conn, &held->request))
			break;
		err = dispatch(conn, &held->request);
		if (err == -FI_EAGAIN)
			break;
		drop(conn, held, -err);
		moved = true;
	}
	return moved;
}

bool smr_send_awaits_room(const struct smr_conn *conn)
{
	return !dlist_empty(&conn->backlog) &&
	       !must_wait(conn, &dlist_first(&conn->backlog,
					     struct held_request, entry)
					 ->request);
}

void smr_send_fail_backlog(struct smr_conn *conn, int err)
{
	/* With a journal, SMR_EGONE promises that a message is in it. */
	dlist_foreach(&conn->backlog, struct held_request, held, entry)
		drop(conn, held, conn->ctx->journal.id ? FI_ECANCELED : err);
}

/* The connection to an address; -FI_EAGAIN while it is being made. */
static ALWAYS_INLINE int find_conn(struct smr_ep_ctx *ctx, fi_addr_t addr,
				   struct smr_conn **conn)
{
	struct smr_peer *peer = smr_map_cached(&ctx->map, addr);
	int err = peer ? 0 : smr_map_resolve_target(&ctx->map, addr, &peer);
	struct smr_transport *transport;

	if (err)
		return err;
	transport = peer->conn ? peer->conn->transport :
				 smr_ep_ctx_route(ctx, &peer->name);
	err = likely(transport) ?
		      transport->ops->connect(transport, peer) :
		      smr_host_refuse(&peer->name,
				      "this endpoint is not on the "
				      "network; " SMR_NETWORK_REMEDY);
	*conn = peer->conn;
	return err;
}

int smr_send(struct smr_ep_ctx *ctx, const struct smr_request *request)
{
	struct smr_conn *conn;
	int err = smr_ep_ctx_check(ctx);

	if (!err)
		err = find_conn(ctx, request->addr, &conn);
	if (unlikely(err))
		return err;
	if (unlikely(smr_ep_ctx_tx_is_full(ctx)))
		return smr_stall_refuse(ctx, SMR_STALL_TX_SIZE, conn);
	if (ctx->tx_cq && !smr_cqueue_has_room(ctx->tx_cq) &&
	    !smr_cqueue_make_room(ctx->tx_cq))
		return smr_out_of_memory("a completion");
	if (unlikely(!dlist_empty(&conn->backlog) || must_wait(conn, request)))
		return hold(conn, request);
	return dispatch(conn, request);
}

int smr_send_or_hold(struct smr_ep_ctx *ctx, const struct smr_request *request)
{
	struct smr_conn *conn;
	int err = smr_send(ctx, request);

	if (err != -FI_EAGAIN || smr_ep_ctx_tx_is_full(ctx))
		return err;
	err = find_conn(ctx, request->addr, &conn);
	if (!err)
		err = hold(conn, request);
	if (!err)
		smr_conn_schedule(conn);
	return err;
}

int smr_send_dgram_drop(struct smr_ep_ctx *ctx,
			const struct smr_request *request, int err)
{
	struct smr_tx_comp tx_comp = smr_tx_comp_for(request);

	if (err != -FI_EHOSTUNREACH || !ctx->config.datagrams ||
	    smr_request_is_access(request))
		return err;
	smr_tx_comp_write(ctx, &tx_comp, 0);
	return 0;
}
