/* SPDX-License-Identifier: BSD-2-Clause */
#include "proto/stream.h"

#include <string.h>

#include "base/fault.h"
#include "proto/command.h"
#include "proto/lot.h"

/* Buffers, or inline pieces, that one call may fill. */
#define PUSH_BATCH 8

/* A lone short payload goes in small pieces, so that the two copies overlap. */
#define SHORT_PAYLOAD ((size_t) 64 * 1024)
#define SHORT_PIECE ((size_t) 4096)

/* Describes the next len bytes, and moves the stream past them. */
static void describe(struct smr_command *piece, struct smr_stream *stream,
		     size_t len)
{
	piece->op = stream->op;
	piece->flags = SMR_SLOT_DETAIL;
	piece->tag = stream->offset;
	piece->data = 0;
	piece->detail = (struct smr_detail){.id = stream->id,
					    .method = (uint8_t) stream->error,
					    .len = len};
	stream->offset = stream->error ? stream->end : stream->offset + len;
}

static void fetch(struct smr_conn *conn, struct smr_stream *stream, void *to,
		  size_t len, copy_fn *copy)
{
	struct smr_station *station = &conn->port->station;

	smr_memory_pin(station, &stream->source);
	if (!smr_memory_read(&stream->source, stream->offset, to, len, copy))
		stream->error = FI_EKEYREJECTED;
	smr_memory_unpin(station, &stream->source);
}

/* A piece that cannot be fetched still goes, and carries the error. */
static bool push_inline(struct smr_conn *conn, struct smr_stream *stream,
			size_t most)
{
	size_t len = MIN(stream->end - stream->offset, most);
	uint32_t count = smr_ring_slots_for(sizeof(struct smr_detail) + len);
	struct smr_slot *slot = smr_producer_reserve(&conn->tx, count);
	struct smr_command piece;

	if (!slot)
		return false;
	fetch(conn, stream, smr_slot_body(slot) + sizeof(struct smr_detail),
	      len, copy_contested);
	describe(&piece, stream, len);
	smr_command_write(slot, &piece, len);
	smr_producer_publish(&conn->tx, count);
	return true;
}

/* Fills one buffer, a piece at a time. A slot has been reserved. */
static void push_buffer(struct smr_conn *conn, struct smr_stream *stream,
			const struct smr_lot *lot)
{
	size_t most =
		stream->source.len <= SHORT_PAYLOAD && conn->long_ops <= 1 ?
			SHORT_PIECE :
			SMR_SAR_BUFFER_SIZE;
	copy_fn *copy = stream->non_temporal ? copy_streaming : copy_contested;
	struct smr_command piece;
	bool more = true;

	for (size_t used = 0; more; used += most) {
		size_t len = MIN(stream->end - stream->offset, most);

		fetch(conn, stream, lot->bytes + used, len, copy);
		describe(&piece, stream, len);
		more = stream->offset < stream->end &&
		       used + most < SMR_SAR_BUFFER_SIZE &&
		       smr_producer_has(&conn->tx, 2);
		piece.flags |= SMR_SLOT_POOLED | (more ? SMR_SLOT_KEEP : 0);
		smr_lot_describe(lot, used, &piece.detail);
		smr_command_write(smr_producer_slot(&conn->tx), &piece, 0);
		smr_producer_publish(&conn->tx, 1);
		SMR_FAULT("piece-published");
	}
	conn->pool_mark = conn->tx.pos;
}

/* An idle sender claims the queue's lines ahead of time, but no buffer's. */
static bool suits_queue(const struct smr_conn *conn,
			const struct smr_stream *stream)
{
	return !stream->non_temporal && !conn->distance.far &&
	       conn->long_ops <= 1 && !conn->tx_pool.deep &&
	       stream->source.len <= SMR_RING_WARM_BYTES &&
	       SHORT_PIECE <= smr_settings.inline_size &&
	       smr_producer_fits(&conn->tx,
				 smr_ring_slots_for(SHORT_PIECE) + 1);
}

static bool push(struct smr_conn *conn, struct smr_stream *stream)
{
	size_t left = stream->end - stream->offset;
	struct smr_lot lot;

	if (left <= SMR_PIECE_INLINE_MAX)
		return push_inline(conn, stream, SMR_PIECE_INLINE_MAX);
	if (suits_queue(conn, stream) && push_inline(conn, stream, SHORT_PIECE))
		return true;
	if (!smr_producer_reserve(&conn->tx, 1))
		return false;
	if (smr_lot_take(conn, &lot, SMR_POOL_SAR,
			 MIN(left, SMR_SAR_BUFFER_SIZE),
			 stream->non_temporal)) {
		push_buffer(conn, stream, &lot);
		return true;
	}
	/* While some of the buffers are ours, one will soon be free. */
	return smr_producer_consumed(&conn->tx, conn->pool_mark) &&
	       push_inline(conn, stream, SMR_PIECE_INLINE_MAX);
}

static void finish(struct smr_conn *conn, struct smr_stream *stream, int err)
{
	dlist_detach(&stream->entry);
	if (stream->done)
		stream->done(conn, stream, err);
}

bool smr_streams_push(struct smr_conn *conn)
{
	bool pushed = false;

	for (int i = 0; i < PUSH_BATCH && !dlist_empty(&conn->streams); i++) {
		struct smr_stream *stream =
			dlist_first(&conn->streams, struct smr_stream, entry);
		uint32_t before = conn->tx.pos;
		bool moved = push(conn, stream);

		if (conn->tx.pos != before)
			smr_link_notify(&conn->link);
		if (!moved)
			break;
		pushed = true;
		if (stream->offset == stream->end)
			finish(conn, stream, stream->error);
	}
	return pushed;
}

void smr_stream_start(struct smr_conn *conn, struct smr_stream *stream)
{
	if (dlist_empty(&stream->entry))
		dlist_append(&conn->streams, &stream->entry);
	smr_streams_push(conn);
	if (!dlist_empty(&conn->streams))
		smr_conn_schedule(conn);
}

void smr_streams_cut(struct smr_conn *conn)
{
	dlist_foreach(&conn->streams, struct smr_stream, stream, entry)
		finish(conn, stream, SMR_EGONE);
}

bool smr_stream_reply_now(struct smr_conn *conn, uint32_t id, const void *data,
			  size_t len)
{
	struct smr_command piece;
	struct iov_list payload;

	piece.op = SMR_OP_REPLY;
	piece.flags = SMR_SLOT_DETAIL;
	piece.tag = piece.data = 0;
	piece.detail = (struct smr_detail){.id = id, .len = len};
	iov_list_single(&payload, (void *) data, len);
	return !smr_command_post(conn, &piece, &payload);
}
