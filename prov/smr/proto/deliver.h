/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef SMR_PROTO_DELIVER_H
#define SMR_PROTO_DELIVER_H

/*
 * The quick way in: inline messages for the oldest receive, with nothing
 * special about either. What these calls leave goes to smr_message_arrive().
 */

#include "proto/conn.h"
#include "proto/recv.h"

/* What the messages of a run have in common, and is checked only once. */
struct smr_run {
	union smr_shape shape;
	uint64_t flags; /* of their completions */
	struct smr_recv_queue *queue;
	struct bufpool *recvs;
	const struct smr_peer *source;
};

static_assert(SMR_OP_MSG == 0 && SMR_OP_TAGGED == 1 && SMR_SLOT_CQ_DATA == 1,
	      "smr_run_begin() tests both with one comparison");

static ALWAYS_INLINE bool smr_run_begin(struct smr_run *run,
					struct smr_conn *conn,
					const struct smr_slot *slot,
					size_t longest)
{
	struct smr_inbox *inbox = conn->port->inbox;
	union smr_shape shape = {.word = slot->shape};

	/* Keeps the compiler from reading that again after the checks. */
	atomic_signal_fence(memory_order_seq_cst);
	if (unlikely((shape.op | shape.flags) > 1 || shape.size > longest ||
		     !conn->port->rx_cq))
		return false;
	*run = (struct smr_run){
		.shape = shape,
		.flags = smr_recv_kind(shape.op) |
			 (shape.flags ? FI_REMOTE_CQ_DATA : 0),
		.queue = &inbox->posted[shape.op],
		.recvs = &inbox->recvs,
		.source = conn->source,
	};
	return true;
}

static ALWAYS_INLINE bool smr_run_deliver(const struct smr_run *run,
					  struct smr_slot *slot,
					  union smr_completion *done, bool wide)
{
	size_t len = run->shape.size;
	uint64_t tag = slot->tag;
	struct smr_match_entry *entry;
	struct smr_recv *recv;

	/* As above. */
	__asm__("" : "+r"(tag));
	entry = smr_recv_queue_first_if(run->queue, run->source, tag);
	if (unlikely(!entry))
		return false;
	recv = owner_of(entry, struct smr_recv, match);
	if (unlikely(len >= recv->quick_limit))
		return false;
	done->entry = (struct fi_cq_tagged_entry){.op_context = recv->context,
						  .flags = run->flags,
						  .len = len,
						  .data = slot->data,
						  .tag = tag};
	done->source = FI_ADDR_NOTAVAIL;
	done->error = 0;
	if (wide)
		copy_cached(recv->buffer.iov[0].iov_base, smr_slot_body(slot),
			    len);
	else
		copy_small(recv->buffer.iov[0].iov_base, slot->body, len);
	smr_recv_dequeue(run->queue, recv);
	bufpool_free(run->recvs, recv);
	return true;
}

static ALWAYS_INLINE void smr_run_end(const struct smr_run *run,
				      struct smr_conn *conn, uint32_t messages,
				      uint32_t slots)
{
	conn->port->rx_cq->tail += messages;
	conn->traffic.received += messages;
	conn->traffic.received_bytes += (uint64_t) messages * run->shape.size;
	conn->rx.pos += slots;
}

/* Delivers up to so many one-slot messages, from slot on. Gives how many. */
static ALWAYS_INLINE uint32_t smr_deliver_run(struct smr_conn *conn,
					      struct smr_slot *slot,
					      uint32_t most)
{
	struct smr_consumer ahead = conn->rx;
	struct smr_cqueue *queue = conn->port->rx_cq;
	uint32_t count = 0;
	struct smr_cqueue entries;
	struct smr_run run;

	if (!smr_run_begin(&run, conn, slot, SMR_SLOT_BODY))
		return 0;
	/* Copies stay in registers, whatever the payloads might overlap. */
	entries = (struct smr_cqueue){
		.ring = queue->ring, .mask = queue->mask, .tail = queue->tail};
	most = MIN(most, smr_cqueue_room(queue));
	while (count < most &&
	       smr_run_deliver(&run, slot, smr_cqueue_at(&entries, count),
			       false)) {
		count++;
		ahead.pos++;
		slot = smr_consumer_peek(&ahead);
		if (!slot || slot->shape != run.shape.word)
			break;
	}
	smr_run_end(&run, conn, count, count);
	return count;
}

/* Delivers one message, of several slots if it is wide. */
static ALWAYS_INLINE bool smr_deliver_one(struct smr_conn *conn,
					  struct smr_slot *slot, bool wide)
{
	struct smr_cqueue *queue = conn->port->rx_cq;
	struct smr_run run;
	uint32_t slots;

	if (!smr_run_begin(&run, conn, slot,
			   wide ? SMR_INJECT_MAX : SMR_SLOT_BODY))
		return false;
	slots = wide ? smr_ring_slots_for(run.shape.size) : 1;
	if ((wide && !smr_consumer_open(&conn->rx, slots)) ||
	    !smr_cqueue_has_room(queue) ||
	    !smr_run_deliver(&run, slot, smr_cqueue_at(queue, 0), wide))
		return false;
	smr_run_end(&run, conn, 1, slots);
	return true;
}

#endif
