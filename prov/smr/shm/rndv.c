/* SPDX-License-Identifier: BSD-2-Clause */
#include "shm/rndv.h"

#include "base/fault.h"
#include "mem/hmem/device.h"
#include "mem/hmem/ipc_cache.h"
#include "shm/ack.h"

/* The most that a transfer is charged, in multiples of its own duration. */
#define COST_CAP 8

static uint64_t hash_of(const struct smr_shm_conn *conn, uint32_t id)
{
	/* A bijection, so equal hashes mean the same transfer. */
	return hash_mix((uint64_t) conn->link.index << 32 | id);
}

void smr_rndv_rx_init(struct smr_rndv_rx *rndv, struct smr_shm_conn *conn,
		      const struct smr_command *command)
{
	rndv->conn = conn;
	rndv->id = command->detail.id;
	rndv->is_message = command->op != SMR_OP_WRITE;
	rndv->number = conn->base.traffic.received;
	rndv->method = command->detail.method;
	rndv->by_segments = false;
	rndv->eager = command->detail.eager;
	rndv->active = rndv->asked = rndv->cma_failed = false;
	rndv->commits =
		command->op == SMR_OP_WRITE && command->flags & SMR_SLOT_COMMIT;
	rndv->chunks = 0;
	rndv->error = 0;
	rndv->stage = NULL;
	rndv->batch.gpu = NULL;
	rndv->mapping = NULL;
	rndv->from_device = false;
	if (command->flags & SMR_SLOT_LONG) {
		rndv->remote = command->remote;
		rndv->from_device = rndv->method == SMR_METHOD_CUDA_IPC ||
				    !rndv->remote.vector.count;
	}
	dlist_append(&conn->rx.parked, &rndv->entry);
}

/*
 * The cost that the sender's tuner learns from. A method also decides whose
 * cache holds the data afterwards, which the application pays for between
 * transfers. So the time since the last transfer counts too, up to a bound.
 */
static uint64_t cost_of(struct smr_rndv_rx *rndv)
{
	struct smr_shm_conn *conn = rndv->conn;
	uint64_t last = conn->rx.finished_at, now = smr_now();
	uint64_t busy = now - MAX(rndv->started, last);

	conn->rx.finished_at = now;
	if (rndv->from_device || rndv->dest.device ||
	    rndv->dest.len != rndv->remote.vector.len)
		return 0;
	return MIN(now - last, COST_CAP * busy) + 1;
}

void smr_rndv_rx_write(struct smr_rndv_rx *rndv, size_t offset,
		       const void *from, size_t len)
{
	struct smr_buf *dest = &rndv->dest;

	smr_buf_pin(&rndv->conn->base.ctx->pin, dest);
	if (unlikely(dest->device))
		rndv->error =
			smr_stage_write(&rndv->stage, dest, offset, from, len);
	else if (!smr_buf_write(dest, offset, from, len))
		rndv->error = FI_EKEYREJECTED;
	smr_buf_unpin(&rndv->conn->base.ctx->pin, dest);
}

bool smr_rndv_rx_await_gpu(struct smr_rndv_rx *rndv)
{
	bool copied = !rndv->batch.gpu || smr_gpu_batch_wait(&rndv->batch);

	if (rndv->mapping)
		smr_ipc_put(rndv->batch.gpu, rndv->mapping);
	rndv->mapping = NULL;
	rndv->batch.gpu = NULL;
	return copied;
}

/* Even a transfer that has failed must wait, as the GPU cannot be stopped. */
static void finish_on_gpu(struct smr_rndv_rx *rndv)
{
	smr_rndv_rx_await_gpu(rndv);
	if (!rndv->error) {
		smr_buf_pin(&rndv->conn->base.ctx->pin, &rndv->dest);
		rndv->error = smr_stage_flush(rndv->stage);
		smr_buf_unpin(&rndv->conn->base.ctx->pin, &rndv->dest);
	}
	smr_stage_close(&rndv->stage);
}

static void finish(struct smr_rndv_rx *rndv)
{
	struct smr_shm_conn *conn = rndv->conn;
	bool is_message = rndv->is_message;
	uint32_t id = rndv->id;
	uint64_t cost = 0;
	int err;

	if (unlikely(rndv->stage || rndv->batch.gpu))
		finish_on_gpu(rndv);
	if (unlikely(rndv->commits) && !rndv->error) {
		smr_buf_pin(&conn->base.ctx->pin, &rndv->dest);
		rndv->error = smr_buf_commit(&rndv->dest);
		smr_buf_unpin(&conn->base.ctx->pin, &rndv->dest);
	}
	err = rndv->error;
	dlist_remove(&rndv->entry);
	if (rndv->active) {
		hash_remove(&conn->shm->rndvs, &rndv->by_id);
		conn->base.receiving--;
		cost = cost_of(rndv);
		smr_distance_signal(conn->shm->header,
				    (uint32_t) conn->rx.finished_at);
	}
	SMR_FAULT("transfer-finished");
	rndv->done(rndv, err);
	if (conn->base.is_closed)
		return;
	/* As with truncation, a failed copy is not news for the sender. */
	if (is_message)
		smr_ack_send(conn, id, err == SMR_ECOPY ? 0 : err, cost);
	else if (!conn->rx.acks.is_closing || smr_ack_has_any_room(conn))
		smr_shm_respond(conn, smr_resp_for(id, err, cost));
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

void smr_rndv_rx_fall_back(struct smr_rndv_rx *rndv)
{
	rndv->conn->shm->usage.fallbacks++;
	smr_rndv_rx_use_sar(rndv);
}

void smr_rndv_rx_use_sar(struct smr_rndv_rx *rndv)
{
	rndv->method = SMR_METHOD_SAR;
	rndv->by_segments = true;
	rndv->eager = SMR_EAGER_NONE;
	rndv->asked = false;
	rndv->cma_failed = true;
	rndv->front = 0;
	rndv->back = rndv->dest.len;
}

void smr_rndv_rx_activate(struct smr_rndv_rx *rndv)
{
	struct smr_shm_conn *conn = rndv->conn;

	rndv->front = 0;
	rndv->back = rndv->dest.len;
	rndv->started = smr_now();
	rndv->active = true;
	dlist_remove(&rndv->entry);
	dlist_append(&conn->rx.rndvs, &rndv->entry);
	hash_insert(&conn->shm->rndvs, &rndv->by_id, hash_of(conn, rndv->id));
	conn->base.receiving++;
	if (conn->tx.long_ops)
		smr_swap_note_exchange(conn);
}

struct smr_rndv_rx *smr_rndv_rx_find(struct smr_shm_conn *conn, uint32_t id)
{
	struct hash_node *node =
		hash_first(&conn->shm->rndvs, hash_of(conn, id));

	return node ? owner_of(node, struct smr_rndv_rx, by_id) : NULL;
}
