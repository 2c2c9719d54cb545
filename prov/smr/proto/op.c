/* SPDX-License-Identifier: BSD-2-Clause */
#include "proto/op.h"

#include "base/fault.h"
#include "base/log.h"
#include "peer/cma.h"
#include "proto/command.h"
#include "proto/replay.h"
#include "proto/send.h"
#include "proto/tuner.h"
#include "region/access.h"
#include "region/job.h"

#define RESPONSE_BATCH 256
#define ERRNO_MAX 4095

/* Beside a payload this long, measuring the distance costs nothing. */
#define ALWAYS_MEASURE_FROM ((size_t) 256 * 1024)

static enum smr_tally tally_of(uint64_t kind)
{
	if (kind & FI_SEND)
		return SMR_TALLY_SEND;
	return kind & FI_READ ? SMR_TALLY_READ : SMR_TALLY_WRITE;
}

void smr_receipt_issue(struct smr_port *port, const struct smr_receipt *receipt,
		       int err)
{
	if (unlikely(receipt->kind == SMR_KIND_REPLAY)) {
		smr_replay_finish(receipt->context);
		return;
	}
	if (likely(!err && port->tx_cq && smr_cqueue_has_room(port->tx_cq))) {
		if (receipt->wanted)
			smr_cqueue_add_plain(port->tx_cq, receipt->context,
					     receipt->kind);
	} else if (receipt->wanted || err) {
		union smr_completion completion = {
			.entry = {.op_context = receipt->context,
				  .flags = receipt->kind},
			.source = err ? 0 : FI_ADDR_NOTAVAIL,
			.error = err,
		};

		smr_cqueue_append(port->tx_cq, &completion, 1);
	}
	smr_counter_count(port->counters[tally_of(receipt->kind)], err);
}

void smr_op_init(struct smr_op *op, struct smr_conn *conn,
		 const struct smr_request *request)
{
	op->conn = conn;
	op->receipt = smr_receipt_for(request);
	op->is_access = smr_request_is_access(request);
	op->is_long = request->len > SMR_INJECT_MAX;
	op->tuner = NULL;
	op->method = SMR_METHOD_COUNT;
	op->number = conn->traffic.sent;
	op->received = 0;
	op->result.len = request->result.len;
	if (op->result.len)
		op->result = request->result;
	op->stream.id = (uint32_t) bufpool_index(&conn->port->ops, op);
	dlist_init(&op->stream.entry);
}

int smr_op_create(struct smr_conn *conn, const struct smr_request *request,
		  struct smr_op **op)
{
	if (smr_request_is_access(request) &&
	    conn->accesses >= SMR_RESPONSES_TO_ACCESSES)
		return -FI_EAGAIN;
	*op = bufpool_alloc(&conn->port->ops);
	if (!*op)
		return smr_out_of_memory("an operation");
	smr_op_init(*op, conn, request);
	return 0;
}

static void account(struct smr_op *op, int step)
{
	struct smr_conn *conn = op->conn;

	conn->port->ops_open += step;
	conn->awaiting += step;
	conn->accesses += op->is_access ? step : 0;
	conn->port->sends_open += op->is_access ? 0 : step;
	if (!op->is_long)
		return;
	conn->long_ops += step;
	conn->long_accesses += op->is_access ? step : 0;
	conn->split_ops += op->method == SMR_METHOD_CMA_SPLIT ||
					   op->method == SMR_METHOD_MAPPED ?
				   step :
				   0;
	smr_send_review_gate(conn);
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
	bufpool_free(&op->conn->port->ops, op);
}

static void finish(struct smr_op *op, int err)
{
	struct smr_conn *conn = op->conn;

	dlist_remove(&op->entry);
	dlist_remove(&op->stream.entry);
	account(op, -1);
	smr_receipt_issue(conn->port, &op->receipt, err);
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
	struct smr_op *op = bufpool_at(&conn->port->ops, id);

	if (op && op->conn == conn)
		return op;
	smr_conn_damage(conn, "an answer to no operation");
	return NULL;
}

static bool has_long_payload(const struct smr_op *op)
{
	return op->method != SMR_METHOD_COUNT;
}

static void push_on_request(struct smr_op *op, const struct smr_answer *go)
{
	struct smr_stream *stream = &op->stream;

	if (!has_long_payload(op) || go->value > stream->source.len) {
		smr_conn_damage(op->conn, "a request for what was not sent");
		return;
	}
	if (op->tuner && op->method > SMR_METHOD_SAR_STREAM) {
		smr_tuner_record_failure(op->tuner, stream->source.len);
		op->tuner = NULL;
	}
	if (go->code == SMR_RESPONSE_RESTART)
		stream->offset = 0;
	stream->end = go->value;
	if (stream->offset < stream->end)
		smr_stream_start(op->conn, stream);
	else
		dlist_detach(&stream->entry);
}

static void learn(struct smr_op *op, uint64_t cost)
{
	struct smr_conn *conn = op->conn;
	size_t len = op->stream.source.len;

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

static void take_answer(struct smr_conn *conn, const struct smr_answer *answer)
{
	struct smr_op *op = find(conn, answer->id);

	if (!op)
		return;
	if (answer->code >= SMR_RESPONSE_GO) {
		push_on_request(op, answer);
	} else if (answer->code == SMR_RESPONSE_FAILED) {
		finish(op, answer->value - 1 < ERRNO_MAX ? (int) answer->value :
							   FI_EIO);
	} else if (op->result.len > sizeof(answer->value)) {
		smr_conn_damage(conn, "a result that is too short");
	} else {
		if (op->result.len)
			take_result(op, &answer->value);
		if (op->tuner && answer->value)
			learn(op, answer->value);
		finish(op, 0);
	}
}

int smr_op_take_reply(struct smr_conn *conn, const struct smr_command *piece)
{
	struct smr_op *op = find(conn, piece->detail.id);
	size_t len = piece->detail.len;

	if (!op)
		return -FI_EIO;
	if (piece->tag != op->received || len > op->result.len - op->received ||
	    !op->result.len)
		return smr_conn_damage(conn, "a result that does not fit");
	if (piece->detail.method) {
		finish(op, piece->detail.method);
		return 0;
	}
	iov_scatter(&op->result, op->received, piece->payload, len,
		    copy_cached);
	op->received += len;
	if (op->received == op->result.len)
		finish(op, 0);
	return 0;
}

/* Jobs that we have taken, and will write with one call. */
struct job_batch {
	struct smr_job *jobs[IOV_LIST_MAX];
	unsigned count;
	bool in_heap;
	struct iov_list local;
	struct iov_list remote;
};

static bool describe_job(struct smr_conn *conn, struct smr_job *job,
			 struct job_batch *alone)
{
	struct smr_range dest = job->dest;
	size_t offset = job->offset;
	struct smr_op *op = find(conn, job->id);

	if (!op || !has_long_payload(op))
		return false;
	alone->jobs[0] = job;
	alone->count = 1;
	alone->in_heap = job->in_heap;
	iov_slice(&alone->local, &op->stream.source.list, offset, dest.len);
	smr_ranges_to_list(&alone->remote, &dest, 1);
	return alone->local.len == alone->remote.len;
}

static void write_batch(struct smr_conn *conn, const struct job_batch *batch)
{
	bool written;

	SMR_FAULT("job-taken");
	written = !smr_peer_write(&conn->link, &batch->local, &batch->remote,
				  batch->in_heap);
	for (unsigned i = 0; i < batch->count; i++)
		smr_job_set(batch->jobs[i],
			    written ? SMR_JOB_DONE : SMR_JOB_FAILED);
	SMR_FAULT("job-done");
	smr_link_notify(&conn->link);
}

static void do_job(struct smr_conn *conn, struct smr_job *job,
		   struct job_batch *batch)
{
	struct job_batch alone;

	if (!describe_job(conn, job, &alone)) {
		smr_job_set(job, SMR_JOB_FAILED);
		smr_link_notify(&conn->link);
	} else if (alone.in_heap || alone.local.count != 1 ||
		   alone.local.len > SMR_CMA_BATCHED) {
		write_batch(conn, &alone);
	} else {
		batch->jobs[batch->count++] = job;
		iov_list_append(&batch->local, alone.local.iov[0]);
		iov_list_append(&batch->remote, alone.remote.iov[0]);
	}
}

/* Takes a few jobs, in the order in which the receiver offers them. */
static bool help(struct smr_conn *conn)
{
	struct smr_job *jobs = conn->link.out.channel->jobs;
	uint32_t first = conn->next_job;
	struct job_batch batch = {.count = 0};
	unsigned taken = 0;

	smr_access_lift_veto(conn->link.out.channel);
	for (uint32_t at = first;
	     at != first + SMR_JOBS && taken < IOV_LIST_MAX; at++) {
		if (!smr_job_claim(&jobs[at % SMR_JOBS], SMR_JOB_TAKEN))
			continue;
		do_job(conn, &jobs[at % SMR_JOBS], &batch);
		conn->next_job = (at + 1) % SMR_JOBS;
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

bool smr_ops_hear(struct smr_conn *conn)
{
	uint64_t acked = unlikely(conn->may_be_acked) ?
				 smr_response_acked(conn->link.in) :
				 0;
	struct smr_answer answer;
	unsigned heard = 0;

	while (heard < RESPONSE_BATCH && conn->awaiting && !conn->damaged &&
	       smr_response_take(conn->link.in, &conn->answers_in, &answer)) {
		take_answer(conn, &answer);
		heard++;
	}
	if (unlikely(heard == RESPONSE_BATCH)) {
		smr_conn_schedule(conn);
		/* The peer may be asleep, with responses that did not fit. */
		smr_link_notify(&conn->link);
	} else if (unlikely(acked) && !conn->damaged) {
		heard += finish_acked(conn, acked);
	}
	return (conn->split_ops && !conn->damaged && help(conn)) || heard;
}
