/* SPDX-License-Identifier: BSD-2-Clause */
#include "shm/op.h"

#include "base/fault.h"
#include "base/log.h"
#include "journal/replay.h"
#include "shm/command.h"
#include "shm/method/tuner.h"
#include "shm/send.h"
#include "shm/setup/cma.h"
#include "shm/wire/access.h"
#include "shm/wire/copy_chunk.h"

#define RESPONSE_BATCH 256
#define ERRNO_MAX 4095

/* Beside a payload this long, measuring the distance costs nothing. */
#define ALWAYS_MEASURE_FROM ((size_t) 256 * 1024)

static enum smr_cntr_type cntr_type_of(uint64_t kind)
{
	if (kind & FI_SEND)
		return SMR_CNTR_TYPE_SEND;
	return kind & FI_READ ? SMR_CNTR_TYPE_READ : SMR_CNTR_TYPE_WRITE;
}

void smr_tx_comp_write(struct smr_ep_ctx *ctx,
		       const struct smr_tx_comp *tx_comp, int err)
{
	if (unlikely(tx_comp->kind == SMR_KIND_REPLAY)) {
		smr_replay_finish(tx_comp->context);
		return;
	}
	if (likely(!err && ctx->tx_cq && smr_cqueue_has_room(ctx->tx_cq))) {
		if (tx_comp->wanted)
			smr_cqueue_add_plain(ctx->tx_cq, tx_comp->context,
					     tx_comp->kind);
	} else if (tx_comp->wanted || err) {
		union smr_completion completion = {
			.entry = {.op_context = tx_comp->context,
				  .flags = tx_comp->kind},
			.source = err ? 0 : FI_ADDR_NOTAVAIL,
			.error = err,
		};

		smr_cqueue_append(ctx->tx_cq, &completion, 1);
	}
	smr_counter_count(ctx->counters[cntr_type_of(tx_comp->kind)], err);
}

void smr_op_init(struct smr_op *op, struct smr_conn *conn,
		 const struct smr_request *request)
{
	op->conn = conn;
	op->tx_comp = smr_tx_comp_for(request);
	op->is_access = smr_request_is_access(request);
	op->is_long = request->len > SMR_INJECT_MAX;
	op->tuner = NULL;
	op->method = SMR_METHOD_COUNT;
	op->number = conn->traffic.sent;
	op->received = 0;
	op->result.len = request->result.len;
	if (op->result.len)
		op->result = request->result;
	op->sar.id = (uint32_t) bufpool_index(&conn->ctx->ops, op);
	dlist_init(&op->sar.entry);
}

int smr_op_create(struct smr_conn *conn, const struct smr_request *request,
		  struct smr_op **op)
{
	if (smr_request_is_access(request) &&
	    conn->accesses >= SMR_RESPONSES_TO_ACCESSES)
		return -FI_EAGAIN;
	*op = bufpool_alloc(&conn->ctx->ops);
	if (!*op)
		return smr_out_of_memory("an operation");
	smr_op_init(*op, conn, request);
	return 0;
}

static void account(struct smr_op *op, int step)
{
	struct smr_conn *conn = op->conn;

	conn->ctx->ops_open += step;
	conn->awaiting += step;
	conn->accesses += op->is_access ? step : 0;
	conn->ctx->sends_open += op->is_access ? 0 : step;
	if (!op->is_long)
		return;
	conn->long_ops += step;
	conn->long_accesses += op->is_access ? step : 0;
	conn->split_ops += op->method == SMR_METHOD_CMA_SPLIT ||
					   op->method == SMR_METHOD_MAPPED ?
				   step :
				   0;
	smr_send_update_fastpath(conn);
}

void smr_op_launch(struct smr_op *op)
{
	dlist_append(&op->conn->ops, &op->entry);
	account(op, 1);
	op->conn->may_be_acked |=
		op->conn->awaiting >= SMR_RESPONSES_TO_MESSAGES / 2;
	/* A longer result needs room in our queue, which the peer awaits. */
	op->conn->made_room |= op->result.len > sizeof(uint64_t);
}

void smr_op_discard(struct smr_op *op)
{
	bufpool_free(&op->conn->ctx->ops, op);
}

static void finish(struct smr_op *op, int err)
{
	struct smr_conn *conn = op->conn;

	dlist_remove(&op->entry);
	dlist_remove(&op->sar.entry);
	account(op, -1);
	smr_tx_comp_write(conn->ctx, &op->tx_comp, err);
	smr_op_discard(op);
	if (unlikely(!dlist_empty(&conn->backlog)))
		smr_conn_schedule(conn);
}

void smr_ops_fail(struct smr_conn *conn, int err)
{
	dlist_foreach(&conn->ops, struct smr_op, op, entry)
		finish(op, err);
}

static struct smr_op *find(struct smr_conn *conn, uint32_t id)
{
	struct smr_op *op = bufpool_at(&conn->ctx->ops, id);

	if (op && op->conn == conn)
		return op;
	smr_conn_damage(conn, "an answer to no operation");
	return NULL;
}

static bool has_long_payload(const struct smr_op *op)
{
	return op->method != SMR_METHOD_COUNT;
}

static void push_on_request(struct smr_op *op, const struct smr_resp *go)
{
	struct smr_sar_tx *sar = &op->sar;

	if (!has_long_payload(op) || go->value > sar->source.len) {
		smr_conn_damage(op->conn, "a request for what was not sent");
		return;
	}
	if (op->tuner && op->method > SMR_METHOD_SAR_NT) {
		smr_tuner_record_failure(op->tuner, sar->source.len);
		op->tuner = NULL;
	}
	if (go->code == SMR_RESPONSE_RESTART)
		sar->offset = 0;
	sar->end = go->value;
	if (sar->offset < sar->end)
		smr_sar_tx_start(op->conn, sar);
	else
		dlist_detach(&sar->entry);
}

static void learn(struct smr_op *op, uint64_t cost)
{
	struct smr_conn *conn = op->conn;
	size_t len = op->sar.source.len;

	smr_tuner_record(op->tuner, len, op->method, cost);
	if (len >= ALWAYS_MEASURE_FROM)
		smr_distance_measure(&conn->distance, conn->link.out.header);
	else
		smr_distance_sample(&conn->distance, conn->link.out.header);
}

static void take_result(struct smr_op *op, const uint64_t *value)
{
	if (likely(op->result.count == 1))
		copy_small(op->result.iov[0].iov_base, value, op->result.len);
	else
		iov_scatter(&op->result, 0, value, op->result.len, copy_cached);
}

static void take_answer(struct smr_conn *conn, const struct smr_resp *resp)
{
	struct smr_op *op = find(conn, resp->id);

	if (!op)
		return;
	if (resp->code >= SMR_RESPONSE_GO) {
		push_on_request(op, resp);
	} else if (resp->code == SMR_RESPONSE_FAILED) {
		finish(op, resp->value - 1 < ERRNO_MAX ? (int) resp->value :
							 FI_EIO);
	} else if (op->result.len > sizeof(resp->value)) {
		smr_conn_damage(conn, "a result that is too short");
	} else {
		if (op->result.len)
			take_result(op, &resp->value);
		if (op->tuner && resp->value)
			learn(op, resp->value);
		finish(op, 0);
	}
}

int smr_op_take_reply(struct smr_conn *conn, const struct smr_command *segment)
{
	struct smr_op *op = find(conn, segment->detail.id);
	size_t len = segment->detail.len;

	if (!op)
		return -FI_EIO;
	if (segment->tag != op->received ||
	    len > op->result.len - op->received || !op->result.len)
		return smr_conn_damage(conn, "a result that does not fit");
	if (segment->detail.method) {
		finish(op, segment->detail.method);
		return 0;
	}
	iov_scatter(&op->result, op->received, segment->payload, len,
		    copy_cached);
	op->received += len;
	if (op->received == op->result.len)
		finish(op, 0);
	return 0;
}

/* Chunks that we have taken, and will write with one call. */
struct chunk_batch {
	struct smr_copy_chunk *chunks[IOV_LIST_MAX];
	unsigned count;
	bool in_heap;
	struct iov_list local;
	struct iov_list remote;
};

static bool describe_chunk(struct smr_conn *conn, struct smr_copy_chunk *chunk,
			   struct chunk_batch *alone)
{
	struct smr_range dest = chunk->dest;
	size_t offset = chunk->offset;
	struct smr_op *op = find(conn, chunk->id);

	if (!op || !has_long_payload(op))
		return false;
	alone->chunks[0] = chunk;
	alone->count = 1;
	alone->in_heap = chunk->in_heap;
	iov_slice(&alone->local, &op->sar.source.list, offset, dest.len);
	smr_ranges_to_list(&alone->remote, &dest, 1);
	return alone->local.len == alone->remote.len;
}

static void write_batch(struct smr_conn *conn, const struct chunk_batch *batch)
{
	bool written;

	SMR_FAULT("job-taken");
	written = !smr_peer_write(&conn->link, &batch->local, &batch->remote,
				  batch->in_heap);
	for (unsigned i = 0; i < batch->count; i++)
		smr_chunk_set(batch->chunks[i],
			      written ? SMR_CHUNK_DONE : SMR_CHUNK_FAILED);
	SMR_FAULT("job-done");
	smr_link_notify(&conn->link);
}

static void do_chunk(struct smr_conn *conn, struct smr_copy_chunk *chunk,
		     struct chunk_batch *batch)
{
	struct chunk_batch alone;

	if (!describe_chunk(conn, chunk, &alone)) {
		smr_chunk_set(chunk, SMR_CHUNK_FAILED);
		smr_link_notify(&conn->link);
	} else if (alone.in_heap || alone.local.count != 1 ||
		   alone.local.len > SMR_CMA_BATCHED) {
		write_batch(conn, &alone);
	} else {
		batch->chunks[batch->count++] = chunk;
		iov_list_append(&batch->local, alone.local.iov[0]);
		iov_list_append(&batch->remote, alone.remote.iov[0]);
	}
}

/* Takes a few chunks, in the order in which the receiver offers them. */
static bool help(struct smr_conn *conn)
{
	struct smr_copy_chunk *chunks = conn->link.out.channel->chunks;
	uint32_t first = conn->next_chunk;
	struct chunk_batch batch = {.count = 0};
	unsigned taken = 0;

	smr_access_lift_veto(conn->link.out.channel);
	for (uint32_t at = first;
	     at != first + SMR_COPY_CHUNKS && taken < IOV_LIST_MAX; at++) {
		if (!smr_chunk_claim(&chunks[at % SMR_COPY_CHUNKS],
				     SMR_CHUNK_TAKEN))
			continue;
		do_chunk(conn, &chunks[at % SMR_COPY_CHUNKS], &batch);
		conn->next_chunk = (at + 1) % SMR_COPY_CHUNKS;
		taken++;
	}
	if (batch.count)
		write_batch(conn, &batch);
	return taken;
}

/* Ends the messages that were acknowledged together. They are the oldest. */
static unsigned finish_acked(struct smr_conn *conn, uint64_t acked)
{
	unsigned finished = 0;

	dlist_foreach(&conn->ops, struct smr_op, op, entry) {
		if (op->number >= acked)
			break;
		if (!op->is_access) {
			finish(op, 0);
			finished++;
		}
	}
	conn->may_be_acked = conn->awaiting;
	return finished;
}

bool smr_ops_poll(struct smr_conn *conn)
{
	uint64_t acked = unlikely(conn->may_be_acked) ?
				 smr_response_acked(conn->link.in) :
				 0;
	struct smr_resp resp;
	unsigned received = 0;

	while (received < RESPONSE_BATCH && conn->awaiting && !conn->damaged &&
	       smr_response_take(conn->link.in, &conn->resp_in, &resp)) {
		take_answer(conn, &resp);
		received++;
	}
	if (unlikely(received == RESPONSE_BATCH)) {
		smr_conn_schedule(conn);
		/* The peer may be asleep, with responses that did not fit. */
		smr_link_notify(&conn->link);
	} else if (unlikely(acked) && !conn->damaged) {
		received += finish_acked(conn, acked);
	}
	return (conn->split_ops && !conn->damaged && help(conn)) || received;
}
