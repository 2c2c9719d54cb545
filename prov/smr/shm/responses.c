/* SPDX-License-Identifier: BSD-2-Clause */
#include "shm/responses.h"

#include "shm/method/method.h"
#include "shm/method/split.h"
#include "shm/method/tuner.h"
#include "shm/op.h"

#define RESPONSE_BATCH 256

#define ERRNO_MAX 4095

/* Beside a payload this long, measuring the distance costs nothing. */
#define ALWAYS_MEASURE_FROM ((size_t) 256 * 1024)

static void push_on_request(struct smr_op *op, const struct smr_resp *go)
{
	struct smr_sar_tx *sar = &op->sar;

	if (!smr_op_has_long_payload(op) || go->value > sar->source.len) {
		smr_shm_damage(op->conn, "a request for what was not sent");
		return;
	}
	if (op->tuner && !smr_methods[op->method].by_segments) {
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
	struct smr_shm_conn *conn = op->conn;
	size_t len = op->sar.source.len;

	smr_tuner_record(op->tuner, len, op->method, cost);
	if (len >= ALWAYS_MEASURE_FROM)
		smr_distance_measure(&conn->distance, conn->link.out.header);
	else
		smr_distance_sample(&conn->distance, conn->link.out.header);
}

/* After a failure the rest of the result still comes, and is dropped. */
static void write_to_device(struct smr_op *op, const void *bytes, size_t len)
{
	struct smr_sar_tx *sar = &op->sar;
	struct smr_buf result;

	smr_buf_from_list(&result, &op->result);
	if (!sar->error)
		sar->error = smr_stage_write(&sar->stage, &result, op->received,
					     bytes, len);
	if (!sar->error && op->received + len == result.len)
		sar->error = smr_stage_flush(sar->stage);
}

static void take_result(struct smr_op *op, const uint64_t *value)
{
	if (!iov_is_host(&op->result))
		write_to_device(op, value, op->result.len);
	else if (likely(op->result.count == 1))
		copy_small(op->result.iov[0].iov_base, value, op->result.len);
	else
		iov_scatter(&op->result, 0, value, op->result.len, copy_cached);
}

static void take_response(struct smr_shm_conn *conn,
			  const struct smr_resp *resp)
{
	struct smr_op *op = smr_op_find(conn, resp->id);

	if (!op)
		return;
	if (resp->code >= SMR_RESPONSE_GO) {
		push_on_request(op, resp);
	} else if (resp->code == SMR_RESPONSE_FAILED) {
		smr_op_finish(op, resp->value - 1 < ERRNO_MAX ?
					  (int) resp->value :
					  FI_EIO);
	} else if (op->result.len > sizeof(resp->value)) {
		smr_shm_damage(conn, "a result that is too short");
	} else {
		if (op->result.len)
			take_result(op, &resp->value);
		if (op->tuner && resp->value)
			learn(op, resp->value);
		smr_op_finish(op, 0);
	}
}

int smr_op_take_reply(struct smr_shm_conn *conn,
		      const struct smr_command *segment)
{
	struct smr_op *op = smr_op_find(conn, segment->detail.id);
	size_t len = segment->detail.len;

	if (!op)
		return -FI_EIO;
	if (segment->tag != op->received ||
	    len > op->result.len - op->received || !op->result.len)
		return smr_shm_damage(conn, "a result that does not fit");
	/* In a segment of a result, this field holds the target's error. */
	if (segment->detail.method) {
		smr_op_finish(op, segment->detail.method);
		return 0;
	}
	if (iov_is_host(&op->result))
		iov_scatter(&op->result, op->received, segment->payload, len,
			    copy_cached);
	else
		write_to_device(op, segment->payload, len);
	op->received += len;
	if (op->received == op->result.len)
		smr_op_finish(op, 0);
	return 0;
}

/* Ends the messages that were acknowledged together. They are the oldest. */
static unsigned finish_acked(struct smr_shm_conn *conn, uint64_t acked)
{
	unsigned finished = 0;

	dlist_foreach(&conn->tx.ops, struct smr_op, op, entry) {
		if (op->number >= acked)
			break;
		if (!op->is_access) {
			smr_op_finish(op, 0);
			finished++;
		}
	}
	conn->tx.may_be_acked = conn->base.awaiting;
	return finished;
}

bool smr_ops_poll(struct smr_shm_conn *conn)
{
	uint64_t acked = unlikely(conn->tx.may_be_acked) ?
				 smr_response_acked(conn->link.in) :
				 0;
	struct smr_resp resp;
	unsigned received = 0;

	while (received < RESPONSE_BATCH && conn->base.awaiting &&
	       !conn->damaged &&
	       smr_response_take(conn->link.in, &conn->tx.resp, &resp)) {
		take_response(conn, &resp);
		received++;
	}
	if (unlikely(received == RESPONSE_BATCH)) {
		smr_conn_schedule(&conn->base);
		/* The peer may be asleep, with responses that did not fit. */
		smr_link_notify(&conn->link);
	} else if (unlikely(acked) && !conn->damaged) {
		received += finish_acked(conn, acked);
	}
	return (conn->tx.split_ops && !conn->damaged && smr_split_help(conn)) ||
	       received;
}
