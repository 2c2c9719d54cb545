/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef SMR_PROTO_ROSTER_H
#define SMR_PROTO_ROSTER_H

/* How a port's connections begin and end. */

#include "proto/conn.h"

/* Takes on the links that the service thread has made. */
void smr_roster_take_news(struct smr_port *port);

int smr_roster_connect(struct smr_port *port, struct smr_peer *peer,
		       struct smr_conn **conn);

/* The connection to send to an address by; -FI_EAGAIN while it is made. */
static inline int smr_roster_reach(struct smr_port *port, fi_addr_t addr,
				   struct smr_conn **conn)
{
	struct smr_peer *peer = smr_map_cached(&port->map, addr);
	int err = peer ? 0 : smr_map_resolve_target(&port->map, addr, &peer);

	if (err)
		return err;
	*conn = smr_conn_of(peer->link);
	if (likely(*conn && (*conn)->confirmed &&
		   smr_link_state(peer->link) == SMR_LINK_OPEN))
		return 0;
	return smr_roster_connect(port, peer, conn);
}

/*
 * Ends a connection whose peer has gone or is damaged: delivers what it had
 * published and fails the rest. Frees it as soon as the peer is quiet.
 */
void smr_roster_retire(struct smr_conn *conn);

/* Calls a peer that receives wait for: only contact lets us see its death. */
void smr_roster_watch(struct smr_port *port, struct smr_peer *peer);

/* The periodic look at all peers for deaths, and at some for unrung traffic. */
void smr_roster_tick(struct smr_port *port);

/* Drops every connection's operations, for a port that closes. */
void smr_roster_dismiss(struct smr_port *port);

/* The same for a port that stays open, whose peers see their links close. */
void smr_roster_hang_up(struct smr_port *port);

/*
 * Follows either, without the guard. Returns once no peer can write the buffers
 * of the dropped receives.
 */
void smr_roster_await_writers(struct smr_port *port);

#endif
