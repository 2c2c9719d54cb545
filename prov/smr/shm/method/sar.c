/* SPDX-License-Identifier: BSD-2-Clause */
#include "shm/method/sar.h"

#include <string.h>

#include "base/fault.h"
#include "mem/hmem/device.h"
#include "shm/buf_ref.h"
#include "shm/command.h"

/* Buffers, or inline segments, that one call may fill. */
#define PUSH_BATCH 8

/*
 * A lone short payload goes in small segments, so that the two copies overlap.
 */
#define SHORT_PAYLOAD ((size_t) 64 * 1024)
#define SHORT_SEGMENT ((size_t) 4096)

/* Describes the next len bytes, and advances the offset past them. */
static void describe(struct smr_command *segment, struct smr_sar_tx *sar,
		     size_t len)
{
	segment->op = sar->op;
	segment->flags = SMR_SLOT_DETAIL;
	segment->tag = sar->offset;
	segment->data = 0;
	segment->detail = (struct smr_detail){
		.id = sar->id, .method = (uint8_t) sar->error, .len = len};
	sar->offset = sar->error ? sar->end : sar->offset + len;
}

static void fetch(struct smr_shm_conn *conn, struct smr_sar_tx *sar, void *to,
		  size_t len, copy_fn *copy)
{

	smr_buf_pin(&conn->base.ctx->pin, &sar->source);
	if (unlikely(sar->source.device))
		sar->error = sar->error ?:
				     smr_stage_read(&sar->stage, &sar->source,
						    sar->offset, to, len);
	else if (!smr_buf_read(&sar->source, sar->offset, to, len, copy))
		sar->error = FI_EKEYREJECTED;
	smr_buf_unpin(&conn->base.ctx->pin, &sar->source);
}

/* A segment whose source cannot be read still goes, and carries the error. */
static bool push_inline(struct smr_shm_conn *conn, struct smr_sar_tx *sar)
{
	size_t len = MIN(sar->end - sar->offset, SMR_SEGMENT_INLINE_MAX);
	uint32_t count = smr_ring_slots_for(sizeof(struct smr_detail) + len);
	struct smr_slot *slot = smr_producer_reserve(&conn->tx.ring, count);
	struct smr_command segment;

	if (!slot)
		return false;
	fetch(conn, sar, smr_slot_body(slot) + sizeof(struct smr_detail), len,
	      copy_cached);
	describe(&segment, sar, len);
	smr_command_write(slot, &segment, len);
	smr_producer_publish(&conn->tx.ring, count);
	return true;
}

/* Fills one buffer, a segment at a time. A slot has been reserved. */
static void push_buffer(struct smr_shm_conn *conn, struct smr_sar_tx *sar,
			const struct smr_buf_ref *buf_ref)
{
	size_t most =
		sar->source.len <= SHORT_PAYLOAD && conn->tx.long_ops <= 1 ?
			SHORT_SEGMENT :
			SMR_SAR_BUFFER_SIZE;
	copy_fn *copy = sar->non_temporal ? copy_streaming : copy_to_shared;
	struct smr_command segment;
	bool more = true;

	for (size_t used = 0; more; used += most) {
		size_t len = MIN(sar->end - sar->offset, most);

		fetch(conn, sar, buf_ref->bytes + used, len, copy);
		describe(&segment, sar, len);
		more = sar->offset < sar->end &&
		       used + most < SMR_SAR_BUFFER_SIZE &&
		       smr_producer_has(&conn->tx.ring, 2);
		segment.flags |= SMR_SLOT_POOLED | (more ? SMR_SLOT_KEEP : 0);
		smr_buf_ref_describe(buf_ref, used, &segment.detail);
		smr_command_write(smr_producer_slot(&conn->tx.ring), &segment,
				  0);
		smr_producer_publish(&conn->tx.ring, 1);
		SMR_FAULT("piece-published");
	}
	conn->tx.pool_mark = conn->tx.ring.pos;
}

/* A slot has been reserved, and a swap buffer is held. */
static void push_swapped(struct smr_shm_conn *conn, struct smr_sar_tx *sar)
{
	size_t len = MIN(sar->end - sar->offset, SMR_SWAP_SIZE);
	unsigned number = smr_swap_take(&conn->swap);
	struct smr_command segment;

	fetch(conn, sar, smr_swap_bytes(conn, number), len, copy_to_shared);
	describe(&segment, sar, len);
	segment.flags |= SMR_SLOT_POOLED;
	segment.detail.buffer = (uint8_t) (SMR_SWAP_MARK | number);
	smr_command_write(smr_producer_slot(&conn->tx.ring), &segment, 0);
	smr_producer_publish(&conn->tx.ring, 1);
	SMR_FAULT("piece-published");
}

/*
 * If so, waiting for one beats using the pools. The peer cannot be waiting for
 * the same, since what we do not hold is with it, or on its way.
 */
static bool swap_buffers_are_coming(const struct smr_shm_conn *conn)
{
	return conn->swap.peer_swaps && !conn->swap.has_ended &&
	       !dlist_empty(&conn->rx.rndvs) &&
	       dlist_first(&conn->rx.rndvs, struct smr_rndv_rx, entry)
		       ->by_segments;
}

static bool push(struct smr_shm_conn *conn, struct smr_sar_tx *sar)
{
	struct smr_buf_ref buf_ref;

	if (sar->end - sar->offset <= SMR_SEGMENT_INLINE_MAX)
		return push_inline(conn, sar);
	if (!smr_producer_reserve(&conn->tx.ring, 1))
		return false;
	if (sar->swaps && conn->swap.held) {
		push_swapped(conn, sar);
		return true;
	}
	if (sar->swaps && swap_buffers_are_coming(conn))
		return false;
	if (smr_buf_ref_take(conn, &buf_ref, SMR_POOL_SAR,

			     sar->non_temporal)) {
		push_buffer(conn, sar, &buf_ref);
		return true;
	}
	/* While some of the buffers are ours, one will soon be free. */
	return smr_producer_consumed(&conn->tx.ring, conn->tx.pool_mark) &&
	       push_inline(conn, sar);
}

static void finish(struct smr_shm_conn *conn, struct smr_sar_tx *sar, int err)
{
	dlist_detach(&sar->entry);
	if (unlikely(sar->stage))
		smr_stage_close(&sar->stage);
	if (sar->done)
		sar->done(conn, sar, err);
}

bool smr_sar_txs_push(struct smr_shm_conn *conn)
{
	bool pushed = false;

	for (int i = 0; i < PUSH_BATCH && !dlist_empty(&conn->tx.sar_txs);
	     i++) {
		struct smr_sar_tx *sar = dlist_first(&conn->tx.sar_txs,
						     struct smr_sar_tx, entry);
		uint32_t before = conn->tx.ring.pos;
		bool moved = push(conn, sar);

		if (conn->tx.ring.pos != before)
			smr_link_notify(&conn->link);
		if (!moved)
			break;
		pushed = true;
		if (sar->offset == sar->end)
			finish(conn, sar, sar->error);
	}
	return pushed;
}

void smr_sar_tx_start(struct smr_shm_conn *conn, struct smr_sar_tx *sar)
{
	if (dlist_empty(&sar->entry))
		dlist_append(&conn->tx.sar_txs, &sar->entry);
	smr_sar_txs_push(conn);
	if (!dlist_empty(&conn->tx.sar_txs))
		smr_conn_schedule(&conn->base);
}

void smr_sar_txs_abort(struct smr_shm_conn *conn)
{
	dlist_foreach(&conn->tx.sar_txs, struct smr_sar_tx, sar, entry)
		finish(conn, sar, SMR_EGONE);
}

bool smr_sar_reply_now(struct smr_shm_conn *conn, uint32_t id, const void *data,
		       size_t len)
{
	struct smr_command segment;
	struct iov_list payload;

	segment.op = SMR_OP_REPLY;
	segment.swaps = false;
	segment.flags = SMR_SLOT_DETAIL;
	segment.tag = segment.data = 0;
	segment.detail = (struct smr_detail){.id = id, .len = len};
	iov_list_single(&payload, (void *) data, len);
	return !smr_command_post(conn, &segment, &payload);
}

/* A sender that pushes nothing for this long is taken to be busy elsewhere. */
#define STALL (100 * SMR_USEC)

/* A failed CMA read restarts the transfer, so wait longer before the next. */
#define STALL_AFTER_FAILURE (20 * SMR_MSEC)

/* Asks for segments. It must not take room that a final response is owed. */
static bool ask(struct smr_rndv_rx *rndv)
{
	struct smr_shm_conn *conn = rndv->conn;
	uint32_t code = SMR_RESPONSE_GO;

	if (rndv->asked ||
	    smr_response_backlog(conn->link.out.channel, &conn->rx.resp) >=
		    SMR_RESPONSES_SPARE)
		return false;
	if (rndv->eager == SMR_EAGER_NONE)
		code = SMR_RESPONSE_RESTART;
	smr_shm_respond(conn,
			(struct smr_resp){rndv->id, code, rndv->dest.len});
	rndv->asked = true;
	conn->rx.seen_at = 0;
	return true;
}

void smr_sar_start(struct smr_rndv_rx *rndv)
{
	struct smr_shm_conn *conn = rndv->conn;

	rndv->asked = rndv->eager == SMR_EAGER_ALL;
	/* The oldest need not wait for the next poll. */
	if (conn->rx.rndvs.next == &rndv->entry) {
		conn->rx.seen_at = 0;
		ask(rndv);
	}
}

/* Drops segments that were sent before a restart or a switch to CMA. */
void smr_sar_take_segment(struct smr_shm_conn *conn,
			  const struct smr_command *segment)
{
	struct smr_rndv_rx *rndv = smr_rndv_rx_find(conn, segment->detail.id);
	size_t offset = segment->tag, len;

	conn->swap.peer_swaps = smr_command_is_swapped(segment);
	if (!rndv || !rndv->by_segments || offset > rndv->front || rndv->error)
		return;
	len = MIN(segment->detail.len, rndv->dest.len - offset);
	if (unlikely(rndv->from_device && segment->detail.method))
		rndv->error = SMR_ECOPY;
	else
		smr_rndv_rx_write(rndv, offset, segment->payload, len);
	rndv->front = MAX(rndv->front, offset + len);
	smr_rndv_rx_settle(rndv);
}

static bool sender_has_stalled(struct smr_shm_conn *conn)
{
	uint64_t now;

	if (conn->base.ctx->arming)
		return true;
	now = smr_now();
	if (!conn->rx.seen_at)
		conn->rx.seen_at = now;
	return now - conn->rx.seen_at >=
	       (conn->rx.read_failed ? STALL_AFTER_FAILURE : STALL);
}

bool smr_sar_advance(struct smr_shm_conn *conn, struct smr_rndv_rx **oldest,
		     unsigned count)
{
	bool moved = false;

	for (unsigned i = 0; i < count; i++)
		moved |= ask(oldest[i]);
	if (conn->rx.seen != conn->rx.ring.pos) {
		conn->rx.seen = conn->rx.ring.pos;
		conn->rx.seen_at = 0;
		/* The sender may be asleep, waiting for the room just made. */
		smr_link_notify(&conn->link);
		return true;
	}
	if (oldest[0]->cma_failed || oldest[0]->from_device ||
	    conn->link.cma == SMR_CMA_REFUSED ||
	    smr_settings.method != SMR_FORCE_NONE ||
	    !sender_has_stalled(conn) || !smr_shm_can_read(conn))
		return moved;
	oldest[0]->method = SMR_METHOD_CMA;
	oldest[0]->by_segments = false;
	return true;
}
