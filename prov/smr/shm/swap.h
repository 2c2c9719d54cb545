/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Swap buffers carry payloads between peers that both send. A side keeps
 * the buffer that it has just drained, and sends its own next message in it.
 *The buffer's lines are in its cache already, so only the reader pays for
 *moving them. And a message that fits one buffer needs no handshake or
 *response.
 *
 *	A				B
 *	fills x, publishes	--->	drains x, and holds it
 *	drains x, and holds it	<---	fills x, publishes
 *
 * Invariant: each of a pair's buffers is held by one end, or is named by one
 * command that has not been consumed. An end that holds none uses the pools,
 *unless a transfer from the peer is bringing some, so none has to be found
 *after a death.
 *
 * A buffer's number is relative to the end that uses it: first come those in
 *the channel that it sends on, and then those in the channel that it receives
 *on.
 */
#ifndef SMR_SHM_SWAP_H
#define SMR_SHM_SWAP_H

#include "shm/conn.h"

/* In a command's buffer field, beside the sender's number for the buffer. */
#define SMR_SWAP_MARK 0x80u

/* After one exchange, so many more are expected. */
#define SMR_SWAP_EXCHANGES 4

/* NULL if that channel has none. */
static inline uint8_t *smr_swap_bytes(struct smr_shm_conn *conn,
				      unsigned number)
{
	const struct smr_link *link = &conn->link;
	bool is_out = number < SMR_SWAP_BUFFERS;

	if (is_out ? !link->out.has_swap : link->index >= SMR_SWAP_CHANNELS)
		return NULL;
	return (uint8_t *) (is_out ? link->out.channel : link->in) +
	       SMR_CHANNEL_SIZE + number % SMR_SWAP_BUFFERS * SMR_SWAP_SIZE;
}

/* Our number for the buffer that the peer's command names. */
static inline unsigned smr_swap_named(uint8_t buffer)
{
	return (buffer + SMR_SWAP_BUFFERS) % (2 * SMR_SWAP_BUFFERS);
}

/* Frees the memory of the buffers that we hold, and of any that come later. */
void smr_swap_end(struct smr_shm_conn *conn);

static inline void smr_swap_keep(struct smr_shm_conn *conn, unsigned number)
{
	conn->swap.held |= 1u << number;
	conn->swap.last = (uint8_t) number;
	if (unlikely(conn->swap.has_ended))
		smr_swap_end(conn);
}

/* One must be held. The one drained last is the likeliest to be in cache. */
static inline unsigned smr_swap_take(struct smr_swap *swap)
{
	unsigned number = swap->held >> swap->last & 1 ?
				  swap->last :
				  (unsigned) __builtin_ctz(swap->held);

	swap->held &= ~(1u << number);
	return number;
}

/* For a message from the peer that is not short. */
static inline void smr_swap_begin(struct smr_shm_conn *conn)
{
	if (likely(conn->swap.has_own))
		return;
	conn->swap.has_own = true;
	if (conn->link.out.has_swap)
		conn->swap.held |= (1u << SMR_SWAP_BUFFERS) - 1;
}

/* For a long payload that travels while one goes the other way. */
static inline void smr_swap_note_exchange(struct smr_shm_conn *conn)
{
	conn->swap.exchanges = SMR_SWAP_EXCHANGES;
}

/*
 * Whether the long payload that is setting out is likely to meet one of the
 * peer's. Both cores are busy then, and nothing beats segments in swap buffers.
 */
static inline bool smr_swap_suits_exchange(struct smr_shm_conn *conn)
{
	if (conn->base.receiving)
		smr_swap_note_exchange(conn);
	if (!conn->swap.exchanges || conn->swap.has_ended ||
	    !conn->link.out.has_swap)
		return false;
	conn->swap.exchanges--;
	return true;
}

#endif
