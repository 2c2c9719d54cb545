/* SPDX-License-Identifier: BSD-2-Clause */
#include "shm/conn.h"

#include "base/log.h"

void smr_conn_schedule(struct smr_conn *conn)
{
	struct smr_ep_ctx *ctx = conn->ctx;

	if (dlist_empty(&conn->work))
		dlist_append(&ctx->work, &conn->work);
	/* A drowsy context looks at its work itself before it sleeps. */
	if (unlikely(smr_shm_ep_sleeps(&ctx->shm)) && !ctx->arming)
		smr_shm_ep_wake(&ctx->shm);
}

/* A refusal with the queue known to be empty was not for want of room. */
void smr_conn_ask_room(struct smr_conn *conn)
{
	if (!smr_shm_ep_sleeps(&conn->ctx->shm) ||
	    conn->drained_at == conn->tx.pos)
		return;
	if (smr_producer_consumed(&conn->tx, conn->tx.pos))
		conn->drained_at = conn->tx.pos;
	/* Release, to smr_conn_notify_room(). */
	atomic_store_explicit(&conn->link.out.channel->wants_room, 1,
			      memory_order_release);
	smr_link_ring_bell(&conn->link);
}

int smr_conn_damage(struct smr_conn *conn, const char *what)
{
	if (!conn->damaged)
		SMR_WARN(EP_DATA,
			 "dropping %s, which sent %s; look for stray writes to "
			 "shared memory in that process\n",
			 conn->link.peer.name.text, what);
	conn->damaged = true;
	smr_conn_schedule(conn);
	return -FI_EIO;
}

void smr_conn_set_rx_flags(struct smr_conn *conn, uint32_t set, uint32_t clear)
{
	uint32_t rx_flags = (conn->rx_flags | set) & ~clear;

	if (rx_flags == conn->rx_flags || conn->is_closed)
		return;
	conn->rx_flags = rx_flags;
	smr_rx_flags_store(conn->link.in, rx_flags);
}
