/* SPDX-License-Identifier: BSD-2-Clause */
#include "proto/transfer.h"

#include "base/fault.h"
#include "base/settings.h"
#include "heap/segment.h"
#include "proto/ack.h"
#include "proto/fetch.h"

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

void smr_transfer_init(struct smr_transfer *transfer, struct smr_conn *conn,
		       const struct smr_command *command)
{
	transfer->conn = conn;
	transfer->id = command->detail.id;
	transfer->is_message = command->op != SMR_OP_WRITE;
	transfer->number = conn->traffic.received;
	transfer->method = command->detail.method;
	transfer->eager = command->detail.eager;
	transfer->active = transfer->asked = transfer->cma_failed = false;
	transfer->commits =
		command->op == SMR_OP_WRITE && command->flags & SMR_SLOT_COMMIT;
	transfer->jobs = 0;
	transfer->error = 0;
	if (command->flags & SMR_SLOT_LONG)
		transfer->remote = command->remote;
	dlist_append(&conn->parked, &transfer->entry);
}

/*
 * What the sender learns from. A method also decides whose cache holds the data
 * afterwards, which the application pays for between transfers. So the time
 * since the last transfer counts too, as far as this one could be to blame.
 */
static uint64_t cost_of(struct smr_transfer *transfer)
{
	struct smr_conn *conn = transfer->conn;
	uint64_t last = conn->finished_at, now = smr_now();
	uint64_t busy = now - MAX(transfer->started, last);

	conn->finished_at = now;
	if (transfer->dest.len != transfer->remote.len)
		return 0;
	return MIN(now - last, BLAME * busy) + 1;
}

static void finish(struct smr_transfer *transfer)
{
	struct smr_conn *conn = transfer->conn;
	bool is_message = transfer->is_message;
	uint32_t id = transfer->id;
	uint64_t cost = 0;
	int err;

	if (unlikely(transfer->commits) && !transfer->error) {
		smr_memory_pin(&conn->port->station, &transfer->dest);
		transfer->error = smr_memory_commit(&transfer->dest);
		smr_memory_unpin(&conn->port->station, &transfer->dest);
	}
	err = transfer->error;
	dlist_remove(&transfer->entry);
	if (transfer->active) {
		hash_remove(&conn->port->transfers, &transfer->by_id);
		cost = cost_of(transfer);
		smr_distance_signal(conn->port->header,
				    (uint32_t) conn->finished_at);
	}
	SMR_FAULT("transfer-finished");
	transfer->done(transfer, err);
	if (conn->retired)
		return;
	if (is_message)
		smr_ack_send(conn, id, err, cost);
	else if (!conn->acks.is_closing || smr_ack_has_any_room(conn))
		smr_conn_respond(conn, smr_answer_for(id, err, cost));
}

void smr_transfer_decline(struct smr_transfer *transfer, int err)
{
	transfer->error = err;
	finish(transfer);
}

bool smr_transfer_settle(struct smr_transfer *transfer)
{
	if (transfer->jobs ||
	    (transfer->front < transfer->back && !transfer->error))
		return false;
	finish(transfer);
	return true;
}

/* Asks for pieces. It must not take room that a final response is owed. */
static bool ask(struct smr_transfer *transfer)
{
	struct smr_conn *conn = transfer->conn;
	uint32_t code = SMR_RESPONSE_GO;

	if (transfer->asked ||
	    smr_response_backlog(conn->link.out.channel, &conn->answers_out) >=
		    SMR_RESPONSES_SPARE)
		return false;
	if (transfer->eager == SMR_EAGER_NONE)
		code = SMR_RESPONSE_RESTART;
	smr_conn_respond(conn, (struct smr_answer){transfer->id, code,
						   transfer->dest.len});
	transfer->asked = true;
	conn->rx_seen_at = 0;
	return true;
}

void smr_transfer_fall_back(struct smr_transfer *transfer)
{
	transfer->method = SMR_METHOD_SAR;
	transfer->eager = SMR_EAGER_NONE;
	transfer->asked = false;
	transfer->cma_failed = true;
	transfer->conn->port->usage.fallbacks++;
	transfer->front = 0;
	transfer->back = transfer->dest.len;
}

void smr_transfer_start(struct smr_transfer *transfer, bool prompt)
{
	struct smr_conn *conn = transfer->conn;
	bool first = dlist_empty(&conn->transfers);

	if (!transfer->dest.len) {
		finish(transfer);
		return;
	}
	transfer->front = 0;
	transfer->back = transfer->dest.len;
	transfer->started = smr_now();
	transfer->active = true;
	if (!prompt)
		transfer->eager = SMR_EAGER_NONE;
	transfer->asked = transfer->eager == SMR_EAGER_ALL;
	dlist_remove(&transfer->entry);
	dlist_append(&conn->transfers, &transfer->entry);
	hash_insert(&conn->port->transfers, &transfer->by_id,
		    hash_of(conn, transfer->id));
	if (transfer->method == SMR_METHOD_CMA_SPLIT && conn->unshared_left)
		conn->unshared_left--;
	transfer->into_heap = !smr_transfer_by_sar(transfer) &&
			      !transfer->dest.span_count &&
			      smr_heap_has(&transfer->dest.list);
	if (!smr_transfer_by_sar(transfer) &&
	    transfer->method != SMR_METHOD_MAPPED && !smr_fetch_possible(conn))
		smr_transfer_fall_back(transfer);
	if (first) {
		conn->rx_seen_at = 0;
		if (smr_transfer_by_sar(transfer))
			ask(transfer);
	}
	smr_conn_schedule(conn);
}

/* Pieces that were sent before a restart, or before a switch to CMA, drop. */
void smr_transfer_take_piece(struct smr_conn *conn,
			     const struct smr_command *piece)
{
	struct hash_node *node = hash_first(&conn->port->transfers,
					    hash_of(conn, piece->detail.id));
	struct smr_station *station = &conn->port->station;
	struct smr_transfer *transfer;
	size_t offset = piece->tag, len;

	if (!node)
		return;
	transfer = owner_of(node, struct smr_transfer, by_id);
	if (!smr_transfer_by_sar(transfer) || offset > transfer->front ||
	    transfer->error)
		return;
	len = MIN(piece->detail.len, transfer->dest.len - offset);
	smr_memory_pin(station, &transfer->dest);
	if (!smr_memory_write(&transfer->dest, offset, piece->payload, len))
		transfer->error = FI_EKEYREJECTED;
	smr_memory_unpin(station, &transfer->dest);
	transfer->front = MAX(transfer->front, offset + len);
	smr_transfer_settle(transfer);
}

/* The oldest transfers, up to the first that goes the other way. */
static unsigned window(struct smr_conn *conn, struct smr_transfer **oldest)
{
	unsigned count = 0;

	dlist_foreach(&conn->transfers, struct smr_transfer, transfer, entry) {
		if (count == WINDOW ||
		    (count && smr_transfer_by_sar(transfer) !=
				      smr_transfer_by_sar(oldest[0])))
			break;
		oldest[count++] = transfer;
	}
	return count;
}

static bool sender_has_stalled(struct smr_conn *conn)
{
	uint64_t now;

	if (conn->port->drowsy)
		return true;
	now = smr_now();
	if (!conn->rx_seen_at)
		conn->rx_seen_at = now;
	return now - conn->rx_seen_at >=
	       (conn->read_failed ? STALL_AFTER_FAILURE : STALL);
}

static bool advance_sar(struct smr_conn *conn, struct smr_transfer **oldest,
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

bool smr_transfers_advance(struct smr_conn *conn)
{
	enum smr_helper helper = smr_jobs_collect(conn);
	struct smr_transfer *oldest[WINDOW];
	unsigned count = window(conn, oldest);
	bool moved = helper == SMR_HELPER_FINISHED;

	if (!count)
		return moved;
	/* A transfer that fell back to SAR may have left offers behind. */
	if (smr_transfer_by_sar(oldest[0]))
		return smr_jobs_take_back(conn) ||
		       advance_sar(conn, oldest, count) || moved;
	return smr_fetch_advance(conn, oldest, count, helper) || moved;
}

static uint64_t oldest_message(const struct dlist *transfers)
{
	uint64_t oldest = UINT64_MAX;

	dlist_foreach(transfers, struct smr_transfer, transfer, entry)
		if (transfer->is_message)
			oldest = MIN(oldest, transfer->number);
	return oldest;
}

void smr_transfers_abort(struct smr_conn *conn)
{
	dlist_foreach(&conn->parked, struct smr_transfer, transfer, entry)
		smr_transfer_decline(transfer, SMR_EGONE);
	dlist_foreach(&conn->transfers, struct smr_transfer, transfer, entry) {
		/* What only awaits a job that was done in time has arrived. */
		if (transfer->front < transfer->back)
			transfer->error = SMR_EGONE;
		smr_transfer_settle(transfer);
	}
	smr_jobs_revoke(conn);
}

void smr_transfers_close(struct smr_conn *conn)
{
	uint64_t parked = oldest_message(&conn->parked);
	uint64_t active = oldest_message(&conn->transfers);
	uint64_t oldest = conn->acks.lost_failure ? 0 : MIN(parked, active);

	conn->acks.is_closing = true;
	smr_transfers_abort(conn);
	/* These await a job. Their senders hear of a failure, so they fail. */
	dlist_foreach(&conn->transfers, struct smr_transfer, transfer, entry) {
		transfer->error = SMR_EGONE;
		if (transfer->is_message)
			smr_ack_send(conn, transfer->id, SMR_EGONE, 0);
	}
	smr_ack_close(conn, oldest);
}

void smr_transfers_abandon(struct smr_conn *conn)
{
	smr_transfers_abort(conn);
	smr_jobs_abandon(conn);
	smr_ack_destroy(conn);
}
