/* SPDX-License-Identifier: BSD-2-Clause */
#include "core/message.h"

#include <stdlib.h>

#include "base/fault.h"
#include "mem/hmem/device.h"

/*
 * A fetch costs a second copy, so a payload waits for its receive about as long
 * as that copy would take.
 */
#define FETCH_DELAY (30 * SMR_USEC)
#define FETCH_BYTES_PER_NS 8
#define FETCH_BATCH 8

/* About what a transport keeps for each rendezvous. */
#define RNDV_COST 384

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
	dlist_init(&srx->filling);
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

	while (pool < SMR_RECORD_SIZES && record_sizes[pool].space < space)
		pool++;
	message = pool < SMR_RECORD_SIZES ?
			  bufpool_alloc(&envelope->ctx->srx->records[pool]) :
			  NULL;
	if (!message) {
		pool = SMR_RECORD_SIZES;
		message = malloc(sizeof(*message) + space);
		if (!message)
			return NULL;
	}
	message->match.tag = envelope->tag;
	message->match.source = envelope->source;
	message->envelope = *envelope;
	message->rndv = NULL;
	message->payload = message->space;
	message->charge = (struct smr_charge){0};
	message->state = SMR_MESSAGE_HERE;
	message->match_state = SMR_MESSAGE_DISCARDED;
	message->pool = pool;
	message->misses = 0;
	message->copy_failed = false;
	envelope->source->refs++;
	return message;
}

/* Moves a message to the list of its new state, other than the queue. */
static void set_match_state(struct smr_message *message,
			    enum smr_message_match_state match_state)
{
	struct smr_srx *srx = srx_of(message);

	if (message->match_state == SMR_MESSAGE_QUEUED)
		smr_msg_queue_remove(&srx->unexpected[message->envelope.op],
				     &message->match);
	else if (message->match_state != SMR_MESSAGE_DISCARDED)
		dlist_remove(&message->match.order);
	message->match_state = match_state;
	if (match_state != SMR_MESSAGE_DISCARDED)
		dlist_append(match_state == SMR_MESSAGE_CLAIMED ?
				     &srx->claimed :
				     &srx->filling,
			     &message->match.order);
}

static void destroy(struct smr_message *message)
{
	struct smr_srx *srx = srx_of(message);

	set_match_state(message, SMR_MESSAGE_DISCARDED);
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
	struct smr_rndv *rndv = message->rndv;
	struct iov_list dest;

	message->state = SMR_MESSAGE_DELIVERING;
	dlist_detach(&rndv->deferred);
	iov_slice(&dest, &placement->recv->buffer, placement->offset,
		  placement->len);
	rndv->conn->ops->start_recv(rndv, &dest, prompt);
}

/* Ends a message that has been matched or discarded, if it can end yet. */
static void settle(struct smr_message *message)
{
	const struct smr_placement *placement = &message->placement;
	bool matched = message->match_state == SMR_MESSAGE_MATCHED;
	bool lost = message->state == SMR_MESSAGE_LOST;
	int loss = message->copy_failed ? SMR_ECOPY : SMR_EGONE;

	if (message->state == SMR_MESSAGE_FETCHING)
		return;
	if (matched && message->state == SMR_MESSAGE_WITH_SENDER) {
		start_delivery(message, false);
		return;
	}
	if (matched && message->state == SMR_MESSAGE_HERE)
		smr_recv_fill(placement, &message->envelope, message->payload);
	else if (matched)
		smr_recv_finish(placement, &message->envelope, lost ? loss : 0);
	set_match_state(message, SMR_MESSAGE_DISCARDED);
	/* discard() calls smr_rndv_done(), which settles it again. */
	if (message->rndv)
		message->rndv->conn->ops->discard(message->rndv);
	else
		destroy(message);
}

void smr_rndv_done(struct smr_rndv *rndv, int err)
{
	struct smr_message *message = rndv->message;

	if (!message)
		return;
	dlist_remove(&rndv->deferred);
	message->rndv = NULL;
	message->copy_failed = err == SMR_ECOPY;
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

static bool start_fetch(struct smr_message *message, bool prompt)
{
	struct smr_rndv *rndv = message->rndv;
	size_t len = message->envelope.len;
	struct iov_list dest;
	uint8_t *payload;

	if (!smr_backpressure_fits(rndv->conn, len) || !(payload = malloc(len)))
		return false;
	smr_backpressure_charge(
		rndv->conn, &message->charge,
		(struct smr_charge){.bytes = message->charge.bytes + len});
	message->payload = payload;
	message->state = SMR_MESSAGE_FETCHING;
	dlist_detach(&rndv->deferred);
	iov_list_single(&dest, payload, len);
	rndv->conn->ops->start_recv(rndv, &dest, prompt);
	return true;
}

/* An eager payload is fetched at once, or it would have to be sent again. */
static void plan_fetch(struct smr_message *message, bool is_coming)
{
	struct smr_rndv *rndv = message->rndv;
	size_t len = message->envelope.len;

	if (is_coming && start_fetch(message, true))
		return;
	if (!smr_backpressure_could_fit(&srx_of(message)->allowance, len))
		return;
	rndv->due = smr_now() + FETCH_DELAY + len / FETCH_BYTES_PER_NS;
	dlist_append(&rndv->conn->deferred, &rndv->deferred);
	smr_conn_schedule(rndv->conn);
}

bool smr_messages_fetch(struct smr_conn *conn)
{
	bool arming = conn->ctx->arming, started = false;
	uint64_t now = smr_now();
	struct dlist *last = conn->deferred.prev;
	unsigned tried = 0;

	/* What cannot start goes to the back, so as to hold up nothing. */
	dlist_foreach(&conn->deferred, struct smr_rndv, rndv, deferred) {
		bool was_last = &rndv->deferred == last;

		dlist_remove(&rndv->deferred);
		dlist_append(&conn->deferred, &rndv->deferred);
		if (arming || now >= rndv->due)
			started |= start_fetch(rndv->message, false);
		if (was_last || (++tried == FETCH_BATCH && !arming))
			break;
	}
	return started;
}

static void queue(struct smr_message *message, struct smr_conn *conn,
		  const struct smr_arrival *arrival)
{
	size_t copied = arrival->payload ? arrival->len : 0;
	uint32_t header = sizeof(*message) + (arrival->rndv ? RNDV_COST : 0);

	copy_cached(message->space, arrival->payload, copied);
	smr_backpressure_charge(
		conn, &message->charge,
		(struct smr_charge){arrival->payload ? 0 : header,
				    header + copied});
	message->match_state = SMR_MESSAGE_QUEUED;
	message->arrival = conn->ctx->srx->arrivals++;
	smr_msg_queue_add(&conn->ctx->srx->unexpected[arrival->op],
			  &message->match);
	if (arrival->rndv && !arrival->awaits_match)
		plan_fetch(message, arrival->is_coming);
}

static void number(struct smr_conn *conn, struct smr_envelope *envelope)
{
	if (unlikely(conn->session))
		conn->session->number(conn, envelope);
}

static int keep(struct smr_conn *conn, const struct smr_arrival *arrival,
		const struct smr_envelope *envelope, struct smr_recv *recv)
{
	struct smr_message *message =
		create(envelope, arrival->payload ? arrival->len : 0);

	if (!message)
		return -FI_ENOMEM;
	number(conn, &message->envelope);
	message->rndv = arrival->rndv;
	if (arrival->rndv) {
		arrival->rndv->message = message;
		dlist_init(&arrival->rndv->deferred);
	}
	if (!arrival->payload)
		message->state = SMR_MESSAGE_WITH_SENDER;
	if (!recv) {
		queue(message, conn, arrival);
		return 0;
	}
	set_match_state(message, SMR_MESSAGE_MATCHED);
	message->placement = smr_recv_place(recv, envelope);
	SMR_FAULT("long-matched");
	start_delivery(message, true);
	return 0;
}

bool smr_messages_wait_before(struct smr_conn *conn, uint64_t arrival)
{
	struct smr_match_entry any = {.ignore = UINT64_MAX,
				      .source = conn->source};

	for (uint8_t op = 0; op < SMR_MESSAGE_OPS; op++) {
		const struct smr_message *oldest =
			smr_message_find(conn->ctx->srx, op, &any);

		if (oldest && oldest->arrival < arrival)
			return true;
	}
	return false;
}

int smr_message_arrive(struct smr_conn *conn, const struct smr_arrival *arrival)
{
	struct smr_envelope envelope = {
		.ctx = conn->ctx,
		.source = conn->source,
		.tag = arrival->op == SMR_OP_TAGGED ? arrival->tag : 0,
		.data = arrival->data,
		.len = arrival->len,
		.op = arrival->op,
		.has_data = arrival->has_data,
	};
	struct smr_match_entry *entry =
		smr_recv_queue_find(&conn->ctx->srx->posted[arrival->op],
				    conn->source, envelope.tag);
	struct smr_recv *recv =
		entry ? owner_of(entry, struct smr_recv, match) : NULL;

	if (recv && arrival->payload) {
		number(conn, &envelope);
		smr_recv_deliver(recv, &envelope, arrival->payload);
		if (arrival->rndv) {
			arrival->rndv->message = NULL;
			conn->ops->discard(arrival->rndv);
		}
	} else if (keep(conn, arrival, &envelope, recv)) {
		return -FI_ENOMEM;
	}
	conn->traffic.received++;
	conn->traffic.received_bytes += envelope.len;
	return 0;
}

bool smr_messages_are_filling(struct smr_ep_ctx *ctx, void *context)
{
	dlist_foreach(&ctx->srx->filling, struct smr_message, message,
		      match.order)
		if (message->envelope.ctx == ctx &&
		    message->placement.recv->context == context)
			return true;
	return false;
}

bool smr_message_match(struct smr_message *message, struct smr_recv *recv)
{
	bool posted;

	set_match_state(message, SMR_MESSAGE_MATCHED);
	message->placement = smr_recv_place(recv, &message->envelope);
	posted = recv->flags & FI_MULTI_RECV && !recv->spent;
	settle(message);
	return posted;
}

void smr_message_claim(struct smr_message *message, void *context)
{
	set_match_state(message, SMR_MESSAGE_CLAIMED);
	message->claim = context;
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
	set_match_state(message, SMR_MESSAGE_DISCARDED);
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
