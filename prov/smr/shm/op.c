/* SPDX-License-Identifier: BSD-2-Clause */
#include "shm/op.h"

void smr_op_init(struct smr_op *op, struct smr_shm_conn *conn,
		 const struct smr_request *request)
{
	op->conn = conn;
	op->tx_comp = smr_tx_comp_for(request);
	op->is_access = smr_request_is_access(request);
	op->is_long = request->len > SMR_INJECT_MAX;
	op->is_split = false;
	op->tuner = NULL;
	op->method = SMR_METHOD_COUNT;
	op->number = conn->base.traffic.sent;
	op->received = 0;
	op->result.len = request->result.len;
	if (op->result.len)
		op->result = request->result;
	op->sar.id = (uint32_t) bufpool_index(&conn->shm->ops, op);
	op->sar.stage = NULL;
	op->sar.error = 0;
	dlist_init(&op->sar.entry);
}

int smr_op_create(struct smr_shm_conn *conn, const struct smr_request *request,
		  struct smr_op **op)
{
	if (smr_request_is_access(request) &&
	    conn->base.accesses >= SMR_RESPONSES_TO_ACCESSES)
		return -FI_EAGAIN;
	*op = bufpool_alloc(&conn->shm->ops);
	if (!*op)
		return smr_out_of_memory("an operation");
	smr_op_init(*op, conn, request);
	return 0;
}

static void account(struct smr_op *op, int step)
{
	struct smr_shm_conn *conn = op->conn;

	conn->base.ctx->ops_open += step;
	conn->base.awaiting += step;
	conn->base.accesses += op->is_access ? step : 0;
	conn->base.ctx->sends_open += op->is_access ? 0 : step;
	if (!op->is_long)
		return;
	conn->tx.long_ops += step;
	conn->base.long_accesses += op->is_access ? step : 0;
	conn->tx.split_ops += op->is_split ? step : 0;
	smr_conn_update_fastpath(&conn->base);
}

void smr_op_launch(struct smr_op *op)
{
	dlist_append(&op->conn->tx.ops, &op->entry);
	account(op, 1);
	op->conn->tx.may_be_acked |=
		op->conn->base.awaiting >= SMR_RESPONSES_TO_MESSAGES / 2;
	/* The peer may wait for room in our queue to send a long result. */
	op->conn->base.peer_awaits_room |= op->result.len > sizeof(uint64_t);
}

void smr_op_discard(struct smr_op *op)
{
	bufpool_free(&op->conn->shm->ops, op);
}

void smr_op_finish(struct smr_op *op, int err)
{
	struct smr_shm_conn *conn = op->conn;

	dlist_remove(&op->entry);
	dlist_remove(&op->sar.entry);
	account(op, -1);
	if (unlikely(op->sar.stage))
		smr_stage_close(&op->sar.stage);
	smr_tx_comp_write(conn->base.ctx, &op->tx_comp, err ?: op->sar.error);
	smr_op_discard(op);
	if (unlikely(!dlist_empty(&conn->base.backlog)))
		smr_conn_schedule(&conn->base);
}

void smr_ops_fail(struct smr_shm_conn *conn, int err)
{
	dlist_foreach(&conn->tx.ops, struct smr_op, op, entry)
		smr_op_finish(op, err);
}

struct smr_op *smr_op_find(struct smr_shm_conn *conn, uint32_t id)
{
	struct smr_op *op = bufpool_at(&conn->shm->ops, id);

	if (op && op->conn == conn)
		return op;
	smr_shm_damage(conn, "an answer to no operation");
	return NULL;
}
