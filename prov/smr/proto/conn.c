/* SPDX-License-Identifier: BSD-2-Clause */
#include "proto/conn.h"

#include "base/log.h"

void smr_conn_schedule(struct smr_conn *conn)
{
	struct smr_port *port = conn->port;

	if (dlist_empty(&conn->work))
		dlist_append(&port->work, &conn->work);
	/* A drowsy port looks at its work itself before it sleeps. */
	if (unlikely(smr_station_sleeps(&port->station)) && !port->drowsy)
		smr_station_wake(&port->station);
}

/* A refusal with the queue known to be empty was not for want of room. */
void smr_conn_ask_room(struct smr_conn *conn)
{
	if (!smr_station_sleeps(&conn->port->station) ||
	    conn->drained_at == conn->tx.pos)
		return;
	if (smr_producer_consumed(&conn->tx, conn->tx.pos))
		conn->drained_at = conn->tx.pos;
	/* Release, to smr_conn_tell_room(). */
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

void smr_conn_set_gate(struct smr_conn *conn, uint32_t set, uint32_t clear)
{
	uint32_t gate = (conn->gate | set) & ~clear;

	if (gate == conn->gate || conn->retired)
		return;
	conn->gate = gate;
	smr_gate_store(conn->link.in, gate);
}
