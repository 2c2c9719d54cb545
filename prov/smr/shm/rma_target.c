/* SPDX-License-Identifier: BSD-2-Clause */
#include "shm/rma_target.h"

#include <rdma/fi_domain.h>
#include <stdlib.h>
#include <string.h>

#include "base/fault.h"
#include "core/rma_target.h"
#include "shm/method/method.h"
#include "shm/method/sar.h"

struct long_write {
	struct smr_rndv_rx rndv;
	struct smr_rma rma;
};

struct reply {
	struct smr_sar_tx sar;
	struct smr_rma rma;
	uint8_t copy[]; /* of a short result, safe from later commands */
};

static struct smr_rma rma_of(const struct smr_command *command)
{
	bool is_notification = command->op == SMR_OP_RMA_NOTIFY;

	return (struct smr_rma){
		.op = is_notification ? command->detail.method : command->op,
		.datatype = command->detail.datatype,
		.atomic_op = command->detail.atomic_op,
		.fetches = command->flags & SMR_SLOT_FETCH,
		.commits = !is_notification && command->flags & SMR_SLOT_COMMIT,
		.fenced = command->flags & SMR_SLOT_FENCE,
		.has_data = command->flags & SMR_SLOT_CQ_DATA,
		.data = command->data,
		.len = command->detail.len,
	};
}

static void report_late(struct smr_shm_conn *conn, const struct smr_rma *rma,
			const struct smr_buf *memory)
{
	smr_pin(&conn->base.ctx->pin);
	smr_rma_report(&conn->base, rma, memory);
	smr_unpin(&conn->base.ctx->pin);
}

static void respond(struct smr_shm_conn *conn,
		    const struct smr_command *command, int err, uint64_t value)
{
	SMR_FAULT("access-served");
	smr_shm_respond(conn, smr_resp_for(command->detail.id, err, value));
}

static void long_write_done(struct smr_rndv_rx *rndv, int err)
{
	struct long_write *write = owner_of(rndv, struct long_write, rndv);

	if (!err)
		report_late(rndv->conn, &write->rma, &rndv->dest);
	free(write);
}

static int serve_long_write(struct smr_shm_conn *conn,
			    const struct smr_command *command,
			    const struct smr_buf *target)
{
	struct long_write *write = malloc(sizeof(*write));

	if (!write)
		return -FI_ENOMEM;
	write->rma = rma_of(command);
	write->rndv.done = long_write_done;
	write->rndv.dest = *target;
	smr_rndv_rx_init(&write->rndv, conn, command);
	smr_rndv_rx_start(&write->rndv, true);
	return 0;
}

static void reply_done(struct smr_shm_conn *conn, struct smr_sar_tx *sar,
		       int err)
{
	struct reply *reply = owner_of(sar, struct reply, sar);

	if (!err && sar->source.span_count)
		report_late(conn, &reply->rma, &sar->source);
	free(reply);
}

/* Only queues it: pushing takes the pin, which our caller holds. */
static void queue_reply(struct smr_shm_conn *conn, struct reply *reply,
			const struct smr_command *command)
{
	struct smr_sar_tx *sar = &reply->sar;

	reply->rma = rma_of(command);
	sar->offset = 0;
	sar->end = sar->source.len;
	sar->id = command->detail.id;
	sar->op = SMR_OP_REPLY;
	sar->swaps = sar->non_temporal = false;
	sar->stage = NULL;
	sar->error = 0;
	sar->done = reply_done;
	dlist_append(&conn->tx.sar_txs, &sar->entry);
	smr_conn_schedule(&conn->base);
}

/* An atomic cannot be repeated, so room to keep its result comes first. */
static bool reserve_reply(struct smr_shm *shm, size_t len)
{
	if (len > sizeof(uint64_t) && !shm->spare_reply)
		shm->spare_reply =
			malloc(sizeof(struct reply) + SMR_INJECT_MAX);
	return len <= sizeof(uint64_t) || shm->spare_reply;
}

static void send_result(struct smr_shm_conn *conn,
			const struct smr_command *command,
			const uint8_t *result)
{
	struct reply *reply = conn->shm->spare_reply, *smaller;
	size_t len = command->detail.len;
	uint64_t value = 0;

	if (len <= sizeof(value)) {
		copy_small(&value, result, len);
		respond(conn, command, 0, value);
		return;
	}
	if (smr_sar_reply_now(conn, command->detail.id, result, len))
		return;
	smaller = malloc(sizeof(*reply) + len);
	if (smaller)
		reply = smaller;
	else
		conn->shm->spare_reply = NULL;
	memcpy(reply->copy, result, len);
	smr_buf_from_buffer(&reply->sar.source, reply->copy, len);
	queue_reply(conn, reply, command);
}

static int serve_long_read(struct smr_shm_conn *conn,
			   const struct smr_command *command,
			   const struct smr_buf *target)
{
	struct reply *reply = malloc(sizeof(*reply));

	if (!reply)
		return -FI_ENOMEM;
	reply->sar.source = *target;
	queue_reply(conn, reply, command);
	return 0;
}

static int serve_short(struct smr_shm_conn *conn,
		       const struct smr_command *command,
		       const struct smr_rma *rma, const struct smr_buf *target)
{
	bool has_result = rma->op == SMR_OP_READ ||
			  (rma->op == SMR_OP_ATOMIC && rma->fetches);
	uint8_t result[SMR_INJECT_MAX];
	int err;

	if (rma->op == SMR_OP_ATOMIC && !smr_rma_is_sound_atomic(rma))
		return smr_shm_damage(conn, "an unknown atomic operation");
	if (has_result && !reserve_reply(conn->shm, rma->len))
		return -FI_ENOMEM;
	err = smr_rma_apply(rma, target, command->payload, result);
	if (has_result && !err)
		send_result(conn, command, result);
	else
		respond(conn, command, err, 0);
	if (!err)
		smr_rma_report(&conn->base, rma, target);
	return 0;
}

static int serve_pinned(struct smr_shm_conn *conn,
			const struct smr_command *command)
{
	struct smr_rma rma = rma_of(command);
	struct smr_buf target;
	int err = smr_rma_open(conn->base.ctx, &rma, command->spans,
			       command->detail.spans, &target);

	if (command->op == SMR_OP_RMA_NOTIFY) {
		/* The access was good, even if its region has closed since. */
		if (err)
			target.span_count = 0;
		smr_rma_report(&conn->base, &rma, &target);
		return 0;
	}
	if (err) {
		respond(conn, command, err, 0);
		return 0;
	}
	if (!command->payload)
		return serve_long_write(conn, command, &target);
	if (rma.op == SMR_OP_READ && rma.len > SMR_INJECT_MAX)
		return serve_long_read(conn, command, &target);
	return serve_short(conn, command, &rma, &target);
}

int smr_serve(struct smr_shm_conn *conn, const struct smr_command *command)
{
	int err;

	smr_pin(&conn->base.ctx->pin);
	err = serve_pinned(conn, command);
	smr_unpin(&conn->base.ctx->pin);
	return err;
}
