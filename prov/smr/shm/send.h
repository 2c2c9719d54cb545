/* SPDX-License-Identifier: BSD-2-Clause */
/* Sends: the inline fast path, and the choice of protocol for all others. */
#ifndef SMR_SHM_SEND_H
#define SMR_SHM_SEND_H

#include "shm/command.h"

/* The send of struct smr_conn_ops. */
int smr_shm_send(struct smr_conn *conn, const struct smr_request *request);

/*
 * The fast path is for a message that fits one slot and is complete once
 * published, to a live peer that polls our channel. Gives the connection if the
 * peer is such and there is room, and NULL if smr_send() must do the work.
 */
static ALWAYS_INLINE struct smr_shm_conn *
smr_send_fast_conn(const struct smr_ep_ctx *ctx, fi_addr_t addr)
{
	struct smr_conn *fast = smr_fast_conn(ctx, addr);
	struct smr_shm_conn *conn;

	if (unlikely(!fast))
		return NULL;
	conn = smr_shm_conn_of(fast);
	if (unlikely(!smr_producer_has(&conn->tx.ring, 1) ||
		     smr_rx_flags_load(conn->link.out.channel) !=
			     SMR_RX_FLAG_POLLED ||
		     smr_liveness_ended(conn->link.liveness)))
		return NULL;
	return conn;
}

struct smr_fast_message {
	uint8_t op;
	uint8_t flags;
	const void *buf;
	size_t len;
	uint64_t tag;
	uint64_t data;
};

static ALWAYS_INLINE void smr_fast_fill_slot(struct smr_shm_conn *conn,
					     struct smr_slot *slot,
					     struct smr_fast_message message)
{
	conn->base.traffic.sent++;
	conn->base.traffic.sent_bytes += message.len;
	slot->op = message.op;
	slot->flags = message.flags;
	slot->size = (uint16_t) message.len;
	slot->tag = message.tag;
	slot->data = message.data;
}

/* The caller notifies the peer, after anything else that it has to do. */
static ALWAYS_INLINE void smr_send_fast(struct smr_shm_conn *conn,
					struct smr_fast_message message)
{
	struct smr_slot *slot = smr_producer_slot(&conn->tx.ring);

	smr_fast_fill_slot(conn, slot, message);
	copy_small(slot->body, message.buf, message.len);
	smr_producer_publish_one(&conn->tx.ring, slot);
}

/* The same for a message of several slots. False if there is no room. */
static ALWAYS_INLINE bool smr_send_multislot(struct smr_shm_conn *conn,
					     struct smr_fast_message message)
{
	uint32_t count = smr_ring_slots_for(message.len);
	struct smr_slot *slot = smr_producer_slot(&conn->tx.ring);
	bool is_short = message.len <= SMR_SHORT_PAYLOAD;

	if (!smr_command_suits_queue(conn, message.len, count) ||
	    unlikely(!smr_producer_has(&conn->tx.ring, count)))
		return false;
	/* The receiver polls the first line, so that is written last. */
	copy_cached(slot + 1, (const char *) message.buf + SMR_SLOT_BODY,
		    message.len - SMR_SLOT_BODY);
	smr_fast_fill_slot(conn, slot, message);
	copy_small(slot->body, message.buf, SMR_SLOT_BODY);
	smr_producer_publish(&conn->tx.ring, count);
	if (!is_short)
		smr_distance_sample(&conn->distance, conn->link.out.header);
	return true;
}

#endif
