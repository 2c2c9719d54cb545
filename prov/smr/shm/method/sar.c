/* SPDX-License-Identifier: BSD-2-Clause */
#include "shm/method/sar.h"

#include <string.h>

#include "base/fault.h"
#include "shm/buf_ref.h"
#include "shm/command.h"

/* Buffers, or inline segments, that one call may fill. */
#define PUSH_BATCH 8

/* A lone short payload goes in small segments, so that the two copies overlap.
 */
#define SHORT_PAYLOAD ((size_t) 64 * 1024)
#define SHORT_SEGMENT ((size_t) 4096)

/* Describes the next len bytes, and moves the stream past them. */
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

static void fetch(struct smr_conn *conn, struct smr_sar_tx *sar, void *to,
		  size_t len, copy_fn *copy)
{
	struct smr_shm_ep *shm = &conn->ctx->shm;

	smr_buf_pin(shm, &sar->source);
	if (!smr_buf_read(&sar->source, sar->offset, to, len, copy))
		sar->error = FI_EKEYREJECTED;
	smr_buf_unpin(shm, &sar->source);
}

/* A segment that cannot be fetched still goes, and carries the error. */
static bool push_inline(struct smr_conn *conn, struct smr_sar_tx *sar,
			size_t most)
{
	size_t len = MIN(sar->end - sar->offset, most);
	uint32_t count = smr_ring_slots_for(sizeof(struct smr_detail) + len);
	struct smr_slot *slot = smr_producer_reserve(&conn->tx, count);
	struct smr_command segment;

	if (!slot)
		return false;
	fetch(conn, sar, smr_slot_body(slot) + sizeof(struct smr_detail), len,
	      copy_contested);
	describe(&segment, sar, len);
	smr_command_write(slot, &segment, len);
	smr_producer_publish(&conn->tx, count);
	return true;
}

/* Fills one buffer, a segment at a time. A slot has been reserved. */
static void push_buffer(struct smr_conn *conn, struct smr_sar_tx *sar,
			const struct smr_buf_ref *buf_ref)
{
	size_t most = sar->source.len <= SHORT_PAYLOAD && conn->long_ops <= 1 ?
			      SHORT_SEGMENT :
			      SMR_SAR_BUFFER_SIZE;
	copy_fn *copy = sar->non_temporal ? copy_streaming : copy_contested;
	struct smr_command segment;
	bool more = true;

	for (size_t used = 0; more; used += most) {
		size_t len = MIN(sar->end - sar->offset, most);

		fetch(conn, sar, buf_ref->bytes + used, len, copy);
		describe(&segment, sar, len);
		more = sar->offset < sar->end &&
		       used + most < SMR_SAR_BUFFER_SIZE &&
		       smr_producer_has(&conn->tx, 2);
		segment.flags |= SMR_SLOT_POOLED | (more ? SMR_SLOT_KEEP : 0);
		smr_buf_ref_describe(buf_ref, used, &segment.detail);
		smr_command_write(smr_producer_slot(&conn->tx), &segment, 0);
		smr_producer_publish(&conn->tx, 1);
		SMR_FAULT("piece-published");
	}
	conn->pool_mark = conn->tx.pos;
}

/* An idle sender claims the queue's lines ahead of time, but no buffer's. */
static bool suits_queue(const struct smr_conn *conn,
			const struct smr_sar_tx *sar)
{
	return !sar->non_temporal && !conn->distance.far &&
	       conn->long_ops <= 1 && !conn->tx_pool.bulk &&
	       sar->source.len <= SMR_RING_WARM_BYTES &&
	       SHORT_SEGMENT <= smr_settings.inline_size &&
	       smr_producer_fits(&conn->tx,
				 smr_ring_slots_for(SHORT_SEGMENT) + 1);
}

static bool push(struct smr_conn *conn, struct smr_sar_tx *sar)
{
	size_t left = sar->end - sar->offset;
	struct smr_buf_ref buf_ref;

	if (left <= SMR_SEGMENT_INLINE_MAX)
		return push_inline(conn, sar, SMR_SEGMENT_INLINE_MAX);
	if (suits_queue(conn, sar) && push_inline(conn, sar, SHORT_SEGMENT))
		return true;
	if (!smr_producer_reserve(&conn->tx, 1))
		return false;
	if (smr_buf_ref_take(conn, &buf_ref, SMR_POOL_SAR,
			     MIN(left, SMR_SAR_BUFFER_SIZE),
			     sar->non_temporal)) {
		push_buffer(conn, sar, &buf_ref);
		return true;
	}
	/* While some of the buffers are ours, one will soon be free. */
	return smr_producer_consumed(&conn->tx, conn->pool_mark) &&
	       push_inline(conn, sar, SMR_SEGMENT_INLINE_MAX);
}

static void finish(struct smr_conn *conn, struct smr_sar_tx *sar, int err)
{
	dlist_detach(&sar->entry);
	if (sar->done)
		sar->done(conn, sar, err);
}

bool smr_sar_txs_push(struct smr_conn *conn)
{
	bool pushed = false;

	for (int i = 0; i < PUSH_BATCH && !dlist_empty(&conn->sar_txs); i++) {
		struct smr_sar_tx *sar =
			dlist_first(&conn->sar_txs, struct smr_sar_tx, entry);
		uint32_t before = conn->tx.pos;
		bool moved = push(conn, sar);

		if (conn->tx.pos != before)
			smr_link_notify(&conn->link);
		if (!moved)
			break;
		pushed = true;
		if (sar->offset == sar->end)
			finish(conn, sar, sar->error);
	}
	return pushed;
}

void smr_sar_tx_start(struct smr_conn *conn, struct smr_sar_tx *sar)
{
	if (dlist_empty(&sar->entry))
		dlist_append(&conn->sar_txs, &sar->entry);
	smr_sar_txs_push(conn);
	if (!dlist_empty(&conn->sar_txs))
		smr_conn_schedule(conn);
}

void smr_sar_txs_abort(struct smr_conn *conn)
{
	dlist_foreach(&conn->sar_txs, struct smr_sar_tx, sar, entry)
		finish(conn, sar, SMR_EGONE);
}

bool smr_sar_reply_now(struct smr_conn *conn, uint32_t id, const void *data,
		       size_t len)
{
	struct smr_command segment;
	struct iov_list payload;

	segment.op = SMR_OP_REPLY;
	segment.flags = SMR_SLOT_DETAIL;
	segment.tag = segment.data = 0;
	segment.detail = (struct smr_detail){.id = id, .len = len};
	iov_list_single(&payload, (void *) data, len);
	return !smr_command_post(conn, &segment, &payload);
}
