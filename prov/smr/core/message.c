/* SPDX-License-Identifier: BSD-2-Clause */
#include "core/message.h"

#include <stdlib.h>

#include "base/fault.h"
#include "journal/position.h"
#include "shm/ack.h"
#include "shm/rndv.h"

/*
 * A pull costs a second copy, so a payload waits for its receive about as long
 * as that copy would take.
 */
#define FETCH_DELAY (30 * SMR_USEC)
#define FETCH_BYTES_PER_NS 8
#define FETCH_BATCH 8
#define POOLED_FETCHES 1024

struct smr_unexp_fetch {
	struct smr_rndv_rx rndv;
	struct smr_message *message;
	struct dlist lazy;
	uint64_t due;
	bool is_pooled;
};

/* The pools are capped, so that what a flood took goes back to the system. */
static const struct {
	size_t space;
	size_t chunk_count;
	size_t max_count;
} record_sizes[SMR_RECORD_SIZES] = {
	{64, 16, 4096},
	{512, 8, 512},
	{SMR_INJECT_MAX, 2, 128},
};

void smr_srx_init(struct smr_srx *srx, size_t rx_size)
{
	*srx = (struct smr_srx){.min_multi_recv = SMR_MIN_MULTI_RECV};
	bufpool_init(&srx->recvs,
		     &(struct bufpool_attr){.size = sizeof(struct smr_recv),
					    .chunk_count = 32,
					    .max_count = rx_size});
	bufpool_init(
		&srx->fetches,
		&(struct bufpool_attr){.size = sizeof(struct smr_unexp_fetch),
				       .chunk_count = 8,
				       .max_count = POOLED_FETCHES});
	for (int i = 0; i < SMR_RECORD_SIZES; i++)
		bufpool_init(&srx->records[i],
			     &(struct bufpool_attr){
				     .size = sizeof(struct smr_message) +
					     record_sizes[i].space,
				     .chunk_count = record_sizes[i].chunk_count,
				     .max_count = record_sizes[i].max_count});
	for (int op = 0; op < SMR_MESSAGE_OPS; op++) {
		smr_recv_queue_init(&srx->posted[op]);
		smr_msg_queue_init(&srx->unexpected[op]);
	}
	dlist_init(&srx->claimed);
	smr_allowance_init(&srx->allowance);
}

void smr_srx_destroy(struct smr_srx *srx)
{
	for (int op = 0; op < SMR_MESSAGE_OPS; op++) {
		smr_recv_queue_destroy(&srx->posted[op]);
		smr_msg_queue_destroy(&srx->unexpected[op]);
	}
	for (int i = 0; i < SMR_RECORD_SIZES; i++)
		bufpool_destroy(&srx->records[i]);
	bufpool_destroy(&srx->fetches);
	bufpool_destroy(&srx->recvs);
}

static struct smr_srx *srx_of(const struct smr_message *message)
{
	return message->envelope.ctx->srx;
}

static struct smr_message *create(const struct smr_envelope *envelope,
				  size_t space)
{
	struct smr_message *message;
	uint8_t pool = 0;

	while (record_sizes[pool].space < space)
		pool++;
	message = bufpool_alloc(&envelope->ctx->srx->records[pool]);
	if (!message) {
		pool = SMR_RECORD_SIZES;
		message = malloc(sizeof(*message) + space);
		if (!message)
			return NULL;
	}
	message->match.tag = envelope->tag;
	message->match.source = envelope->source;
	message->envelope = *envelope;
	message->fetch = NULL;
	message->payload = message->space;
	message->charge = (struct smr_charge){0};
	message->state = SMR_MESSAGE_HERE;
	message->match_state = SMR_MESSAGE_DISCARDED;
	message->pool = pool;
	message->misses = 0;
	envelope->source->refs++;
	return message;
}

/* Takes a message off whichever list its fate has it on. */
static void unlist(struct smr_message *message,
		   enum smr_message_match_state match_state)
{
	struct smr_srx *srx = srx_of(message);

	if (message->match_state == SMR_MESSAGE_QUEUED)
		smr_msg_queue_remove(&srx->unexpected[message->envelope.op],
				     &message->match);
	else if (message->match_state == SMR_MESSAGE_CLAIMED)
		dlist_remove(&message->match.order);
	message->match_state = match_state;
}

static void destroy(struct smr_message *message)
{
	struct smr_srx *srx = srx_of(message);

	unlist(message, SMR_MESSAGE_DISCARDED);
	smr_backpressure_refund(&srx->allowance, message->envelope.source,
				&message->charge);
	smr_map_put(&message->envelope.ctx->map, message->envelope.source);
	if (message->payload != message->space)
		free(message->payload);
	if (message->pool < SMR_RECORD_SIZES)
		bufpool_free(&srx->records[message->pool], message);
	else
		free(message);
}

static void start_delivery(struct smr_message *message, bool prompt)
{
	const struct smr_placement *placement = &message->placement;
	struct smr_rndv_rx *rndv = &message->fetch->rndv;

	message->state = SMR_MESSAGE_DELIVERING;
	dlist_detach(&message->fetch->lazy);
	rndv->dest.len = placement->len;
	rndv->dest.span_count = 0;
	iov_slice(&rndv->dest.list, &placement->recv->buffer, placement->offset,
		  placement->len);
	smr_rndv_rx_start(rndv, prompt);
}

/* Ends a message that has been matched or discarded, if it can end yet. */
static void settle(struct smr_message *message)
{
	const struct smr_placement *placement = &message->placement;
	bool matched = message->match_state == SMR_MESSAGE_MATCHED;
	bool lost = message->state == SMR_MESSAGE_LOST;

	if (message->state == SMR_MESSAGE_FETCHING)
		return;
	if (matched && message->state == SMR_MESSAGE_WITH_SENDER) {
		start_delivery(message, false);
		return;
	}
	if (matched && message->state == SMR_MESSAGE_HERE)
		iov_scatter(&placement->recv->buffer, placement->offset,
			    message->payload, placement->len, copy_cached);
	if (matched)
		smr_recv_finish(placement, &message->envelope,
				lost ? SMR_EGONE : 0);
	message->match_state = SMR_MESSAGE_DISCARDED;
	/* Declining comes back here, without the pull. */
	if (message->fetch)
		smr_rndv_rx_decline(&message->fetch->rndv, 0);
	else
		destroy(message);
}

static void fetch_done(struct smr_rndv_rx *rndv, int err)
{
	struct smr_unexp_fetch *fetch =
		owner_of(rndv, struct smr_unexp_fetch, rndv);
	struct smr_message *message = fetch->message;

	dlist_remove(&fetch->lazy);
	if (fetch->is_pooled)
		bufpool_free(&srx_of(message)->fetches, fetch);
	else
		free(fetch);
	message->fetch = NULL;
	if (message->state == SMR_MESSAGE_WITH_SENDER ||
	    (err && message->state != SMR_MESSAGE_HERE))
		message->state = SMR_MESSAGE_LOST;
	else if (message->state == SMR_MESSAGE_FETCHING)
		message->state = SMR_MESSAGE_HERE;

	if (message->match_state >= SMR_MESSAGE_MATCHED)
		settle(message);
	else if (message->state == SMR_MESSAGE_LOST &&
		 message->match_state == SMR_MESSAGE_QUEUED)
		destroy(message);
}

static bool attach_fetch(struct smr_message *message, struct smr_conn *conn,
			 const struct smr_command *command)
{
	struct smr_unexp_fetch *fetch = bufpool_alloc(&conn->ctx->srx->fetches);
	bool is_pooled = fetch;

	if (!fetch && !(fetch = malloc(sizeof(*fetch))))
		return false;
	fetch->is_pooled = is_pooled;
	fetch->message = message;
	fetch->rndv.done = fetch_done;
	dlist_init(&fetch->lazy);
	smr_rndv_rx_init(&fetch->rndv, conn, command);
	message->fetch = fetch;
	if (!command->payload)
		message->state = SMR_MESSAGE_WITH_SENDER;
	return true;
}

static bool start_fetch(struct smr_message *message, bool prompt)
{
	struct smr_rndv_rx *rndv = &message->fetch->rndv;
	size_t len = message->envelope.len;
	uint8_t *payload;

	if (!smr_backpressure_fits(rndv->conn, len) || !(payload = malloc(len)))
		return false;
	smr_backpressure_charge(
		rndv->conn, &message->charge,
		(struct smr_charge){.bytes = message->charge.bytes + len});
	message->payload = payload;
	message->state = SMR_MESSAGE_FETCHING;
	dlist_detach(&message->fetch->lazy);
	smr_buf_from_buffer(&rndv->dest, payload, len);
	smr_rndv_rx_start(rndv, prompt);
	return true;
}

/* Pieces that come unasked would otherwise have to be sent again. */
static void plan_fetch(struct smr_message *message, struct smr_conn *conn,
		       const struct smr_command *command)
{
	struct smr_unexp_fetch *fetch = message->fetch;
	size_t len = message->envelope.len;

	if (command->detail.eager == SMR_EAGER_ALL &&
	    start_fetch(message, true))
		return;
	if (!smr_backpressure_could_fit(&srx_of(message)->allowance, len))
		return;
	fetch->due = smr_now() + FETCH_DELAY + len / FETCH_BYTES_PER_NS;
	dlist_append(&conn->lazy, &fetch->lazy);
	smr_conn_schedule(conn);
}

bool smr_messages_fetch(struct smr_conn *conn)
{
	bool arming = conn->ctx->arming, started = false;
	uint64_t now = smr_now();
	struct dlist *last = conn->lazy.prev;
	unsigned tried = 0;

	/* What cannot start goes to the back, so as to hold up nothing. */
	dlist_foreach(&conn->lazy, struct smr_unexp_fetch, fetch, lazy) {
		bool was_last = &fetch->lazy == last;

		dlist_remove(&fetch->lazy);
		dlist_append(&conn->lazy, &fetch->lazy);
		if (arming || now >= fetch->due)
			started |= start_fetch(fetch->message, false);
		if (was_last || (++tried == FETCH_BATCH && !arming))
			break;
	}
	return started;
}

static void acknowledge(struct smr_conn *conn,
			const struct smr_command *command)
{
	if (command->flags & SMR_SLOT_ACK)
		smr_ack_send(conn, command->detail.id, 0, 0);
}

static void queue(struct smr_message *message, struct smr_conn *conn,
		  const struct smr_command *command)
{
	struct smr_envelope *envelope = &message->envelope;
	size_t copied = command->payload ? envelope->len : 0;
	uint32_t header = sizeof(*message) +
			  (message->fetch ? sizeof(*message->fetch) : 0);

	copy_cached(message->space, command->payload, copied);
	smr_backpressure_charge(
		conn, &message->charge,
		(struct smr_charge){command->payload ? 0 : header,
				    header + copied});
	message->match_state = SMR_MESSAGE_QUEUED;
	message->arrival = conn->ctx->srx->arrivals++;
	smr_msg_queue_add(&conn->ctx->srx->unexpected[envelope->op],
			  &message->match);
	if (!message->fetch)
		acknowledge(conn, command);
	else if (!(command->flags & SMR_SLOT_MATCH))
		plan_fetch(message, conn, command);
}

static int keep(struct smr_conn *conn, const struct smr_command *command,
		const struct smr_envelope *envelope, struct smr_recv *recv)
{
	struct smr_message *message =
		create(envelope, command->payload ? envelope->len : 0);

	if (!message)
		return -FI_ENOMEM;
	if (command->flags & SMR_SLOT_ACK &&
	    command->flags & (SMR_SLOT_LONG | SMR_SLOT_MATCH) &&
	    !attach_fetch(message, conn, command)) {
		destroy(message);
		return -FI_ENOMEM;
	}
	if (!recv) {
		queue(message, conn, command);
		return 0;
	}
	message->match_state = SMR_MESSAGE_MATCHED;
	message->placement = smr_recv_place(recv, envelope);
	SMR_FAULT("long-matched");
	start_delivery(message, true);
	return 0;
}

/* A fence waits for all open operations, so a sender has one at a time. */
static bool expect_response(struct smr_conn *conn,
			    const struct smr_command *command)
{
	if (!smr_ack_expect(conn))
		return false;
	if (unlikely(command->flags & SMR_SLOT_FENCE) &&
	    command->flags & SMR_SLOT_MATCH)
		conn->acks.fence = (struct smr_match_fence){
			SMR_FENCE_ARRIVING, command->detail.id,
			conn->traffic.received, conn->ctx->srx->arrivals};
	return true;
}

bool smr_messages_lift_fence(struct smr_conn *conn)
{
	struct smr_match_entry any = {.ignore = UINT64_MAX,
				      .source = conn->source};
	struct smr_match_fence *fence = &conn->acks.fence;

	for (uint8_t op = 0; op < SMR_MESSAGE_OPS; op++) {
		const struct smr_message *oldest =
			smr_message_find(conn->ctx->srx, op, &any);

		if (oldest && oldest->arrival < fence->arrival)
			return false;
	}
	fence->state = SMR_FENCE_NONE;
	smr_ack_send(conn, fence->id, 0, 0);
	return true;
}

int smr_message_arrive(struct smr_conn *conn, const struct smr_command *command)
{
	struct smr_envelope envelope = {
		.ctx = conn->ctx,
		.source = conn->source,
		.tag = command->op == SMR_OP_TAGGED ? command->tag : 0,
		.data = command->data,
		.len = command->detail.len,
		.sender = conn->sender,
		.sequence = conn->sender ? smr_position_next(conn->sender) : 0,
		.op = command->op,
		.has_data = command->flags & SMR_SLOT_CQ_DATA,
	};
	struct smr_match_entry *entry =
		smr_recv_queue_find(&conn->ctx->srx->posted[command->op],
				    conn->source, envelope.tag);
	struct smr_recv *recv =
		entry ? owner_of(entry, struct smr_recv, match) : NULL;

	if (command->flags & SMR_SLOT_ACK && !expect_response(conn, command))
		return -FI_ENOMEM;
	if (recv && command->payload) {
		smr_recv_deliver(recv, &envelope, command->payload);
		acknowledge(conn, command);
	} else if (keep(conn, command, &envelope, recv)) {
		if (command->flags & SMR_SLOT_ACK)
			smr_ack_forget(conn);
		return -FI_ENOMEM;
	}
	if (unlikely(envelope.sender))
		smr_position_advance(conn);
	conn->traffic.received++;
	conn->traffic.received_bytes += envelope.len;
	return 0;
}

static bool fills(struct smr_rndv_rx *rndv, void *context)
{
	struct smr_message *message;

	if (!rndv->is_message)
		return false;
	message = owner_of(rndv, struct smr_unexp_fetch, rndv)->message;
	return message->match_state == SMR_MESSAGE_MATCHED &&
	       message->placement.recv->context == context;
}

bool smr_messages_are_filling(struct smr_ep_ctx *ctx, void *context)
{
	dlist_foreach(&ctx->conns, struct smr_conn, conn, entry)
		dlist_foreach(&conn->rndvs, struct smr_rndv_rx, rndv, entry)
			if (fills(rndv, context))
				return true;
	return false;
}

bool smr_message_match(struct smr_message *message, struct smr_recv *recv)
{
	bool posted;

	unlist(message, SMR_MESSAGE_MATCHED);
	message->placement = smr_recv_place(recv, &message->envelope);
	posted = recv->flags & FI_MULTI_RECV && !recv->spent;
	settle(message);
	return posted;
}

void smr_message_claim(struct smr_message *message, void *context)
{
	unlist(message, SMR_MESSAGE_CLAIMED);
	message->claim = context;
	dlist_append(&srx_of(message)->claimed, &message->match.order);
}

struct smr_message *smr_message_find_claimed(struct smr_srx *srx, void *context)
{
	dlist_foreach(&srx->claimed, struct smr_message, message, match.order)
		if (message->claim == context)
			return message;
	return NULL;
}

void smr_message_discard(struct smr_message *message)
{
	unlist(message, SMR_MESSAGE_DISCARDED);
	settle(message);
}

static void drop_from(struct dlist *list, const struct smr_ep_ctx *ctx)
{
	dlist_foreach(list, struct smr_message, message, match.order)
		if (message->envelope.ctx == ctx)
			destroy(message);
}

void smr_messages_drop(struct smr_ep_ctx *ctx)
{
	for (int op = 0; op < SMR_MESSAGE_OPS; op++)
		drop_from(&ctx->srx->unexpected[op].order, ctx);
	drop_from(&ctx->srx->claimed, ctx);
}
