/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The receive fast path: an inline message that matches the oldest posted
 * receive, with no special flags. The rest go to smr_message_arrive().
 */
#ifndef SMR_SHM_DELIVER_H
#define SMR_SHM_DELIVER_H

#include "core/recv.h"
#include "shm/conn.h"

/* What a batch of messages has in common, which is checked only once. */
struct smr_batch {
	union smr_slot_hdr hdr;
	uint64_t flags; /* of their completions */
	struct smr_recv_queue *queue;
	struct bufpool *recvs;
	const struct smr_peer *source;
};

static_assert(SMR_OP_MSG == 0 && SMR_OP_TAGGED == 1 && SMR_SLOT_CQ_DATA == 1,
	      "smr_batch_begin() tests both with one comparison");

static ALWAYS_INLINE bool smr_batch_begin(struct smr_batch *batch,
					  struct smr_shm_conn *conn,
					  const struct smr_slot *slot,
					  size_t longest)
{
	struct smr_srx *srx = conn->base.ctx->srx;
	union smr_slot_hdr hdr = {.word = slot->hdr};

	/* Keeps the compiler from reading that again after the checks. */
	atomic_signal_fence(memory_order_seq_cst);
	if (unlikely((hdr.op | hdr.flags) > 1 || hdr.size > longest ||
		     !conn->base.ctx->rx_cq))
		return false;
	*batch = (struct smr_batch){
		.hdr = hdr,
		.flags = smr_recv_kind(hdr.op) |
			 (hdr.flags ? FI_REMOTE_CQ_DATA : 0),
		.queue = &srx->posted[hdr.op],
		.recvs = &srx->recvs,
		.source = conn->base.source,
	};
	return true;
}

static ALWAYS_INLINE bool smr_batch_deliver(const struct smr_batch *batch,
					    struct smr_slot *slot,
					    union smr_completion *done,
					    bool multislot)
{
	size_t len = batch->hdr.size;
	uint64_t tag = slot->tag;
	struct smr_match_entry *entry;
	struct smr_recv *recv;

	/* As above. */
	__asm__("" : "+r"(tag));
	entry = smr_recv_queue_first_if(batch->queue, batch->source, tag);
	if (unlikely(!entry))
		return false;
	recv = owner_of(entry, struct smr_recv, match);
	if (unlikely(len >= recv->fast_limit))
		return false;
	smr_recv_describe_fast(
		done, recv,
		(struct fi_cq_tagged_entry){.flags = batch->flags,
					    .len = len,
					    .data = slot->data,
					    .tag = tag});
	if (multislot)
		copy_cached(recv->buffer.iov[0].iov_base, smr_slot_body(slot),
			    len);
	else
		copy_small(recv->buffer.iov[0].iov_base, slot->body, len);
	smr_recv_dequeue(batch->queue, recv);
	bufpool_free(batch->recvs, recv);
	return true;
}

static ALWAYS_INLINE void smr_batch_end(const struct smr_batch *batch,
					struct smr_shm_conn *conn,
					uint32_t messages, uint32_t slots)
{
	conn->base.ctx->rx_cq->tail += messages;
	conn->base.traffic.received += messages;
	conn->base.traffic.received_bytes +=
		(uint64_t) messages * batch->hdr.size;
	conn->rx.ring.pos += slots;
}

/* Delivers up to so many one-slot messages, from slot on. Gives how many. */
static ALWAYS_INLINE uint32_t smr_deliver_batch(struct smr_shm_conn *conn,
						struct smr_slot *slot,
						uint32_t most)
{
	struct smr_consumer ahead = conn->rx.ring;
	struct smr_cqueue *queue = conn->base.ctx->rx_cq;
	uint32_t count = 0;
	struct smr_cqueue entries;
	struct smr_batch batch;

	if (!smr_batch_begin(&batch, conn, slot, SMR_SLOT_BODY))
		return 0;
	/* A local copy stays in registers, though payloads may alias. */
	entries = (struct smr_cqueue){
		.ring = queue->ring, .mask = queue->mask, .tail = queue->tail};
	most = MIN(most, smr_cqueue_room(queue));
	while (count < most &&
	       smr_batch_deliver(&batch, slot, smr_cqueue_at(&entries, count),
				 false)) {
		count++;
		ahead.pos++;
		slot = smr_consumer_peek(&ahead);
		if (!slot || slot->hdr != batch.hdr.word)
			break;
	}
	smr_batch_end(&batch, conn, count, count);
	return count;
}

/* Delivers one message, which may span several slots if multislot is set. */
static ALWAYS_INLINE bool smr_deliver_one(struct smr_shm_conn *conn,
					  struct smr_slot *slot, bool multislot)
{
	struct smr_cqueue *queue = conn->base.ctx->rx_cq;
	struct smr_batch batch;
	uint32_t slots;

	if (!smr_batch_begin(&batch, conn, slot,
			     multislot ? SMR_INJECT_MAX : SMR_SLOT_BODY))
		return false;
	slots = multislot ? smr_ring_slots_for(batch.hdr.size) : 1;
	if ((multislot && !smr_consumer_open(&conn->rx.ring, slots)) ||
	    !smr_cqueue_has_room(queue) ||
	    !smr_batch_deliver(&batch, slot, smr_cqueue_at(queue, 0),
			       multislot))
		return false;
	smr_batch_end(&batch, conn, 1, slots);
	return true;
}

#endif
