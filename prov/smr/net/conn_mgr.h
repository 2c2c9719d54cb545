/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Gives the core a connection for each link that is in use, and ends it when
 * the link has ended. Unless it is a call of the transport, a function here
 * needs smr_net_lock().
 */
#ifndef SMR_NET_CONN_MGR_H
#define SMR_NET_CONN_MGR_H

#include "net/conn.h"

/* Two calls of the transport. */
int smr_net_contact(struct smr_transport *transport,
		    const struct smr_name *name, uint64_t deadline);
int smr_net_connect(struct smr_transport *transport, struct smr_peer *peer);

/* What the links deliver their packets to. */
int smr_net_deliver(struct smr_net_links *links, struct smr_net_link *link,
		    const struct smr_packet *packet);

/* Handles completed pieces, scheduled work and ended links. */
bool smr_net_conns_progress(struct smr_net *net);

/* Tells the links which peers the context waits for. */
void smr_net_conns_tick(struct smr_net *net);

/* Says BYE to every peer, and drops what has not been delivered. */
void smr_net_conns_close(struct smr_net *net);

#endif
