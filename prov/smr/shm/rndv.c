/* SPDX-License-Identifier: BSD-2-Clause */
#include "shm/rndv.h"

#include "base/fault.h"
#include "base/settings.h"
#include "mem/heap/segment.h"
#include "shm/ack.h"
#include "shm/method/split.h"

/* How many of the oldest transfers are worked on at once. */
#define WINDOW 16

/* A sender that pushes nothing for this long is taken to be busy elsewhere. */
#define STALL (100 * SMR_USEC)

/* A read that fails starts the transfer over, so the next is not as hasty. */
#define STALL_AFTER_FAILURE (20 * SMR_MSEC)

/* The most that a transfer is charged, in multiples of its own duration. */
#define BLAME 8

static uint64_t hash_of(const struct smr_conn *conn, uint32_t id)
{
	/* A bijection, so equal hashes mean the same transfer. */
	return hash_mix((uint64_t) conn->link.index << 32 | id);
}

void smr_rndv_rx_init(struct smr_rndv_rx *rndv, struct smr_conn *conn,
		      const struct smr_command *command)
{
	rndv->conn = conn;
	rndv->id = command->detail.id;
	rndv->is_message = command->op != SMR_OP_WRITE;
	rndv->number = conn->traffic.received;
	rndv->method = command->detail.method;
	rndv->eager = command->detail.eager;
	rndv->active = rndv->asked = rndv->cma_failed = false;
	rndv->commits =
		command->op == SMR_OP_WRITE && command->flags & SMR_SLOT_COMMIT;
	rndv->chunks = 0;
	rndv->error = 0;
	if (command->flags & SMR_SLOT_LONG)
		rndv->remote = command->remote;
	dlist_append(&conn->parked, &rndv->entry);
}

/*
 * What the sender learns from. A method also decides whose cache holds the data
 * afterwards, which the application pays for between transfers. So the time
 * since the last transfer counts too, as far as this one could be to blame.
 */
static uint64_t cost_of(struct smr_rndv_rx *rndv)
{
	struct smr_conn *conn = rndv->conn;
	uint64_t last = conn->finished_at, now = smr_now();
	uint64_t busy = now - MAX(rndv->started, last);

	conn->finished_at = now;
	if (rndv->dest.len != rndv->remote.len)
		return 0;
	return MIN(now - last, BLAME * busy) + 1;
}

static void finish(struct smr_rndv_rx *rndv)
{
	struct smr_conn *conn = rndv->conn;
	bool is_message = rndv->is_message;
	uint32_t id = rndv->id;
	uint64_t cost = 0;
	int err;

	if (unlikely(rndv->commits) && !rndv->error) {
		smr_buf_pin(&conn->ctx->shm, &rndv->dest);
		rndv->error = smr_buf_commit(&rndv->dest);
		smr_buf_unpin(&conn->ctx->shm, &rndv->dest);
	}
	err = rndv->error;
	dlist_remove(&rndv->entry);
	if (rndv->active) {
		hash_remove(&conn->ctx->rndvs, &rndv->by_id);
		cost = cost_of(rndv);
		smr_distance_signal(conn->ctx->header,
				    (uint32_t) conn->finished_at);
	}
	SMR_FAULT("transfer-finished");
	rndv->done(rndv, err);
	if (conn->is_closed)
		return;
	if (is_message)
		smr_ack_send(conn, id, err, cost);
	else if (!conn->acks.is_closing || smr_ack_has_any_room(conn))
		smr_conn_respond(conn, smr_resp_for(id, err, cost));
}

void smr_rndv_rx_decline(struct smr_rndv_rx *rndv, int err)
{
	rndv->error = err;
	finish(rndv);
}

bool smr_rndv_rx_settle(struct smr_rndv_rx *rndv)
{
	if (rndv->chunks || (rndv->front < rndv->back && !rndv->error))
		return false;
	finish(rndv);
	return true;
}

/* Asks for segments. It must not take room that a final response is owed. */
static bool ask(struct smr_rndv_rx *rndv)
{
	struct smr_conn *conn = rndv->conn;
	uint32_t code = SMR_RESPONSE_GO;

	if (rndv->asked ||
	    smr_response_backlog(conn->link.out.channel, &conn->resp_out) >=
		    SMR_RESPONSES_SPARE)
		return false;
	if (rndv->eager == SMR_EAGER_NONE)
		code = SMR_RESPONSE_RESTART;
	smr_conn_respond(conn,
			 (struct smr_resp){rndv->id, code, rndv->dest.len});
	rndv->asked = true;
	conn->rx_seen_at = 0;
	return true;
}

void smr_rndv_rx_fall_back(struct smr_rndv_rx *rndv)
{
	rndv->method = SMR_METHOD_SAR;
	rndv->eager = SMR_EAGER_NONE;
	rndv->asked = false;
	rndv->cma_failed = true;
	rndv->conn->ctx->usage.fallbacks++;
	rndv->front = 0;
	rndv->back = rndv->dest.len;
}

void smr_rndv_rx_start(struct smr_rndv_rx *rndv, bool prompt)
{
	struct smr_conn *conn = rndv->conn;
	bool first = dlist_empty(&conn->rndvs);

	if (!rndv->dest.len) {
		finish(rndv);
		return;
	}
	rndv->front = 0;
	rndv->back = rndv->dest.len;
	rndv->started = smr_now();
	rndv->active = true;
	if (!prompt)
		rndv->eager = SMR_EAGER_NONE;
	rndv->asked = rndv->eager == SMR_EAGER_ALL;
	dlist_remove(&rndv->entry);
	dlist_append(&conn->rndvs, &rndv->entry);
	hash_insert(&conn->ctx->rndvs, &rndv->by_id, hash_of(conn, rndv->id));
	if (rndv->method == SMR_METHOD_CMA_SPLIT && conn->unshared_left)
		conn->unshared_left--;
	rndv->into_heap = !smr_rndv_rx_by_sar(rndv) && !rndv->dest.span_count &&
			  smr_heap_has(&rndv->dest.list);
	if (!smr_rndv_rx_by_sar(rndv) && rndv->method != SMR_METHOD_MAPPED &&
	    !smr_fetch_possible(conn))
		smr_rndv_rx_fall_back(rndv);
	if (first) {
		conn->rx_seen_at = 0;
		if (smr_rndv_rx_by_sar(rndv))
			ask(rndv);
	}
	smr_conn_schedule(conn);
}

/* Segments that were sent before a restart, or before a switch to CMA, drop. */
void smr_rndv_rx_take_segment(struct smr_conn *conn,
			      const struct smr_command *segment)
{
	struct hash_node *node = hash_first(&conn->ctx->rndvs,
					    hash_of(conn, segment->detail.id));
	struct smr_shm_ep *shm = &conn->ctx->shm;
	struct smr_rndv_rx *rndv;
	size_t offset = segment->tag, len;

	if (!node)
		return;
	rndv = owner_of(node, struct smr_rndv_rx, by_id);
	if (!smr_rndv_rx_by_sar(rndv) || offset > rndv->front || rndv->error)
		return;
	len = MIN(segment->detail.len, rndv->dest.len - offset);
	smr_buf_pin(shm, &rndv->dest);
	if (!smr_buf_write(&rndv->dest, offset, segment->payload, len))
		rndv->error = FI_EKEYREJECTED;
	smr_buf_unpin(shm, &rndv->dest);
	rndv->front = MAX(rndv->front, offset + len);
	smr_rndv_rx_settle(rndv);
}

/* The oldest transfers, up to the first that goes the other way. */
static unsigned window(struct smr_conn *conn, struct smr_rndv_rx **oldest)
{
	unsigned count = 0;

	dlist_foreach(&conn->rndvs, struct smr_rndv_rx, rndv, entry) {
		if (count == WINDOW ||
		    (count &&
		     smr_rndv_rx_by_sar(rndv) != smr_rndv_rx_by_sar(oldest[0])))
			break;
		oldest[count++] = rndv;
	}
	return count;
}

static bool sender_has_stalled(struct smr_conn *conn)
{
	uint64_t now;

	if (conn->ctx->arming)
		return true;
	now = smr_now();
	if (!conn->rx_seen_at)
		conn->rx_seen_at = now;
	return now - conn->rx_seen_at >=
	       (conn->read_failed ? STALL_AFTER_FAILURE : STALL);
}

static bool advance_sar(struct smr_conn *conn, struct smr_rndv_rx **oldest,
			unsigned count)
{
	bool moved = false;

	for (unsigned i = 0; i < count; i++)
		moved |= ask(oldest[i]);
	if (conn->rx_seen != conn->rx.pos) {
		conn->rx_seen = conn->rx.pos;
		conn->rx_seen_at = 0;
		/* The sender may be asleep, waiting for the room just made. */
		smr_link_notify(&conn->link);
		return true;
	}
	if (oldest[0]->cma_failed || conn->link.cma == SMR_CMA_REFUSED ||
	    smr_settings.method != SMR_PIN_NONE || !sender_has_stalled(conn) ||
	    !smr_fetch_possible(conn))
		return moved;
	oldest[0]->method = SMR_METHOD_CMA;
	return true;
}

bool smr_rndv_rxs_advance(struct smr_conn *conn)
{
	enum smr_sender_state sender = smr_chunks_collect(conn);
	struct smr_rndv_rx *oldest[WINDOW];
	unsigned count = window(conn, oldest);
	bool moved = sender == SMR_SENDER_FINISHED;

	if (!count)
		return moved;
	/* A transfer that fell back to SAR may have left offers behind. */
	if (smr_rndv_rx_by_sar(oldest[0]))
		return smr_chunks_take_back(conn) ||
		       advance_sar(conn, oldest, count) || moved;
	return smr_fetch_advance(conn, oldest, count, sender) || moved;
}

static uint64_t oldest_message(const struct dlist *rndvs)
{
	uint64_t oldest = UINT64_MAX;

	dlist_foreach(rndvs, struct smr_rndv_rx, rndv, entry)
		if (rndv->is_message)
			oldest = MIN(oldest, rndv->number);
	return oldest;
}

void smr_rndv_rxs_abort(struct smr_conn *conn)
{
	dlist_foreach(&conn->parked, struct smr_rndv_rx, rndv, entry)
		smr_rndv_rx_decline(rndv, SMR_EGONE);
	dlist_foreach(&conn->rndvs, struct smr_rndv_rx, rndv, entry) {
		/* What only awaits a chunk that was done in time has arrived.
		 */
		if (rndv->front < rndv->back)
			rndv->error = SMR_EGONE;
		smr_rndv_rx_settle(rndv);
	}
	smr_chunks_revoke(conn);
}

void smr_rndv_rxs_close(struct smr_conn *conn)
{
	uint64_t parked = oldest_message(&conn->parked);
	uint64_t active = oldest_message(&conn->rndvs);
	uint64_t oldest = conn->acks.lost_failure ? 0 : MIN(parked, active);

	conn->acks.is_closing = true;
	smr_rndv_rxs_abort(conn);
	/* These await a chunk. Their senders hear of a failure, so they fail.
	 */
	dlist_foreach(&conn->rndvs, struct smr_rndv_rx, rndv, entry) {
		rndv->error = SMR_EGONE;
		if (rndv->is_message)
			smr_ack_send(conn, rndv->id, SMR_EGONE, 0);
	}
	smr_ack_close(conn, oldest);
}

void smr_rndv_rxs_abandon(struct smr_conn *conn)
{
	smr_rndv_rxs_abort(conn);
	smr_chunks_abandon(conn);
	smr_ack_destroy(conn);
}
