/* SPDX-License-Identifier: BSD-2-Clause */
#include "shm/conn.h"

#include "base/log.h"
#include "shm/setup/cma.h"

/* A refusal with the queue known to be empty was not for want of room. */
void smr_shm_ask_room(struct smr_shm_conn *conn)
{
	if (!smr_shm_ep_sleeps(&conn->shm->ep) ||
	    conn->tx.drained_at == conn->tx.ring.pos)
		return;
	if (smr_producer_consumed(&conn->tx.ring, conn->tx.ring.pos))
		conn->tx.drained_at = conn->tx.ring.pos;
	/* Release, to smr_shm_notify_room(). */
	atomic_store_explicit(&conn->link.out.channel->wants_room, 1,
			      memory_order_release);
	smr_link_ring_bell(&conn->link);
}

int smr_shm_damage(struct smr_shm_conn *conn, const char *what)
{
	if (!conn->damaged)
		SMR_WARN(EP_DATA,
			 "dropping %s, which sent %s; look for stray writes to "
			 "shared memory in that process\n",
			 conn->link.peer.name.text, what);
	conn->damaged = true;
	smr_conn_schedule(&conn->base);
	return -FI_EIO;
}

void smr_shm_set_rx_flags(struct smr_shm_conn *conn, uint32_t set,
			  uint32_t clear)
{
	uint32_t rx_flags = (conn->rx.flags | set) & ~clear;

	if (rx_flags == conn->rx.flags || conn->base.is_closed)
		return;
	conn->rx.flags = rx_flags;
	smr_rx_flags_store(conn->link.in, rx_flags);
}

void smr_shm_stop_polling(struct smr_shm_conn *conn)
{
	struct smr_shm *shm = conn->shm;

	for (uint32_t i = 0; i < shm->hot_count; i++)
		if (shm->hot[i] == conn)
			shm->hot[i] = shm->hot[--shm->hot_count];
	conn->hot = false;
}

/*
 * Does not tell senders that the connection is polled. They must still ring the
 * doorbell, in case a thread of this endpoint is asleep.
 */
void smr_shm_poll_self_first(struct smr_shm *shm)
{
	if (!shm->self)
		return;
	smr_shm_stop_polling(shm->self);
	shm->hot[shm->hot_count++] = shm->hot[0];
	shm->hot[0] = shm->self;
	shm->self->hot = true;
}

bool smr_shm_can_read(struct smr_shm_conn *conn)
{
	if (smr_cma_works(&conn->link))
		return true;
	/* Relaxed: a hint that keeps the sender from proposing CMA. */
	if (!atomic_load_explicit(&conn->link.in->no_cma, memory_order_relaxed))
		atomic_store_explicit(&conn->link.in->no_cma, 1,
				      memory_order_relaxed);
	return false;
}
