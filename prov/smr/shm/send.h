/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef SMR_SHM_SEND_H
#define SMR_SHM_SEND_H

/* The way out for messages, RMA and atomics. */

#include "shm/command.h"

/*
 * Starts an operation whose arguments have been checked. On any error nothing
 * has been sent, and no completion will follow.
 */
int smr_send(struct smr_ep_ctx *ctx, const struct smr_request *request);

/* The part of it which follows all checks, fences and the journal. */
int smr_send_message(struct smr_conn *conn, const struct smr_request *request);

/* As smr_send(), but what finds the peer's queue full joins the backlog. */
int smr_send_or_hold(struct smr_ep_ctx *ctx, const struct smr_request *request);

/* Passes on a send's result, but a datagram to nobody completes and is lost. */
int smr_send_dgram_drop(struct smr_ep_ctx *ctx,
			const struct smr_request *request, int err);

/* Tries what has been held back. False if nothing could go. */
bool smr_send_backlog(struct smr_conn *conn);

void smr_send_fail_all(struct smr_conn *conn, int err);

/* Allows the fast send unless something must go before it. */
void smr_send_update_fastpath(struct smr_conn *conn);

/*
 * The fast send is for a message that fits one slot, to a live peer that is
 * polling us, when it is complete once published. This gives the connection if
 * all that holds and there is room, and NULL if smr_send() must do the work.
 */
static ALWAYS_INLINE struct smr_conn *
smr_send_fast_conn(const struct smr_ep_ctx *ctx, fi_addr_t addr)
{
	struct smr_peer *peer = smr_map_cached(&ctx->map, addr);
	struct smr_conn *conn;

	if (unlikely(!peer))
		return NULL;
	conn = smr_conn_of(peer->link);
	if (unlikely(!conn || !smr_producer_has(&conn->tx, 1) ||
		     smr_rx_flags_load(conn->link.out.channel) !=
			     conn->fast_rx_flags ||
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

static ALWAYS_INLINE void smr_fast_fill_slot(struct smr_conn *conn,
					     struct smr_slot *slot,
					     struct smr_fast_message message)
{
	conn->traffic.sent++;
	conn->traffic.sent_bytes += message.len;
	slot->op = message.op;
	slot->flags = message.flags;
	slot->size = (uint16_t) message.len;
	slot->tag = message.tag;
	slot->data = message.data;
}

/* The caller notifies the peer, after anything else that it has to do. */
static ALWAYS_INLINE void smr_send_fast(struct smr_conn *conn,
					struct smr_fast_message message)
{
	struct smr_slot *slot = smr_producer_slot(&conn->tx);

	smr_fast_fill_slot(conn, slot, message);
	copy_small(slot->body, message.buf, message.len);
	smr_producer_publish_one(&conn->tx, slot);
}

/* The same for a message of several slots. False if there is no room. */
static ALWAYS_INLINE bool smr_send_multislot(struct smr_conn *conn,
					     struct smr_fast_message message)
{
	uint32_t count = smr_ring_slots_for(message.len);
	struct smr_slot *slot = smr_producer_slot(&conn->tx);
	bool is_short = message.len <= SMR_SHORT_PAYLOAD;

	if (!smr_command_suits_queue(conn, message.len, count) ||
	    unlikely(!smr_producer_has(&conn->tx, count)))
		return false;
	/* The receiver polls the first line, so that is written last. */
	(is_short || smr_producer_has_claimed(&conn->tx, count) ?
		 copy_cached :
		 copy_contested)(slot + 1,
				 (const char *) message.buf + SMR_SLOT_BODY,
				 message.len - SMR_SLOT_BODY);
	smr_fast_fill_slot(conn, slot, message);
	copy_small(slot->body, message.buf, SMR_SLOT_BODY);
	smr_producer_publish(&conn->tx, count);
	if (!is_short)
		smr_distance_sample(&conn->distance, conn->link.out.header);
	return true;
}

#endif
