/* SPDX-License-Identifier: BSD-2-Clause */
/* Keeps the open operations, and checks what the peer says about them. */
#include "net/op.h"

#include "mem/hmem/device.h"

struct smr_net_op *smr_net_op_create(struct smr_net_conn *conn)
{
	struct smr_net_op *op = bufpool_alloc(&conn->net->ops);

	if (!op)
		return NULL;
	op->conn = conn;
	op->id = (uint32_t) bufpool_index(&conn->net->ops, op);
	op->push = (struct smr_net_push){0};
	op->is_access = op->is_long = op->is_pulling = false;
	op->result.len = 0;
	dlist_append(&conn->ops, &op->entry);
	return op;
}

void smr_net_op_destroy(struct smr_net_op *op)
{
	dlist_remove(&op->entry);
	bufpool_free(&op->conn->net->ops, op);
}

static void account(struct smr_net_op *op, int step)
{
	struct smr_conn *conn = &op->conn->base;

	conn->ctx->ops_open += step;
	conn->ctx->sends_open += op->is_access ? 0 : step;
	conn->awaiting += step;
	conn->accesses += op->is_access ? step : 0;
	conn->long_accesses += op->is_access && op->is_long ? step : 0;
}

static void finish(struct smr_net_push *push)
{
	struct smr_net_op *op = owner_of(push, struct smr_net_op, push);
	struct smr_conn *conn = &op->conn->base;

	account(op, -1);
	smr_tx_comp_write(conn->ctx, &op->tx_comp, push->error);
	smr_net_op_destroy(op);
	if (!dlist_empty(&conn->backlog))
		smr_conn_schedule(conn);
}

struct smr_net_op *smr_net_op_for(struct smr_net_conn *conn,
				  const struct smr_request *request)
{
	struct smr_net_op *op = smr_net_op_create(conn);

	if (!op)
		return NULL;
	op->push.done = finish;
	op->tx_comp = smr_tx_comp_for(request);
	op->is_access = smr_request_is_access(request);
	if (request->result.len)
		op->result = request->result;
	return op;
}

void smr_net_op_launch(struct smr_net_op *op)
{
	account(op, 1);
}

static void read_done(struct smr_net_pull *pull)
{
	struct smr_net_op *op = owner_of(pull, struct smr_net_op, pull);

	if (!pull->said_last)
		smr_net_respond(op->conn, pull->id, pull->error);
	smr_net_push_end(&op->push, pull->error);
}

static bool take_ready(struct smr_net_op *op, const struct smr_packet *packet)
{
	if (!op->is_long || !op->result.len)
		return false;
	op->is_pulling = true;
	smr_net_pull_init(&op->pull, op->conn, packet);
	op->pull.id = packet->header.read_id;
	op->pull.done = read_done;
	smr_buf_from_list(&op->pull.dest, &op->result);
	smr_net_pull_start(&op->pull);
	return true;
}

static bool take_done(struct smr_net_op *op, const struct smr_packet *packet)
{
	int err = (int) packet->header.error;

	if (packet->payload_len != (err ? 0 : op->result.len))
		return false;
	if (packet->payload_len &&
	    !iov_scatter(&op->result, 0, packet->payload, packet->payload_len,
			 copy_cached))
		err = SMR_ECOPY;
	smr_net_push_end(&op->push, err);
	return true;
}

static bool is_within(const struct smr_packet_header *get, size_t len)
{
	return get->len && get->len <= len && get->offset <= len - get->len;
}

int smr_net_op_receive(struct smr_net_conn *conn,
		       const struct smr_packet *packet)
{
	const struct smr_packet_header *header = &packet->header;
	struct smr_net_op *op = bufpool_at(&conn->net->ops, header->id);
	bool fits =
		op && op->conn == conn && !op->push.is_over && !op->is_pulling;

	if (fits && header->kind == SMR_PACKET_READY)
		fits = take_ready(op, packet);
	else if (fits && header->kind == SMR_PACKET_DONE)
		fits = take_done(op, packet);
	else if (fits && (fits = is_within(header, op->push.source.len)))
		return smr_net_push_piece(conn, &op->push, header);
	if (!fits)
		smr_net_links_warn_dropped(&conn->net->links,
					   "fits no open operation");
	return 0;
}

void smr_net_ops_abort(struct smr_net_conn *conn)
{
	dlist_foreach(&conn->ops, struct smr_net_op, op, entry)
		smr_net_push_end(&op->push, SMR_EGONE);
}
