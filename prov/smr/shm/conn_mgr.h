/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef SMR_SHM_CONN_MGR_H
#define SMR_SHM_CONN_MGR_H

/* How a context's connections begin and end. */

#include "shm/conn.h"

/* Takes on the links that the service thread has made. */
void smr_conn_mgr_accept(struct smr_ep_ctx *ctx);

int smr_conn_mgr_connect(struct smr_ep_ctx *ctx, struct smr_peer *peer,
			 struct smr_conn **conn);

/* The connection to send to an address by; -FI_EAGAIN while it is made. */
static inline int smr_conn_mgr_get(struct smr_ep_ctx *ctx, fi_addr_t addr,
				   struct smr_conn **conn)
{
	struct smr_peer *peer = smr_map_cached(&ctx->map, addr);
	int err = peer ? 0 : smr_map_resolve_target(&ctx->map, addr, &peer);

	if (err)
		return err;
	*conn = smr_conn_of(peer->link);
	if (likely(*conn && (*conn)->confirmed &&
		   smr_link_state(peer->link) == SMR_LINK_OPEN))
		return 0;
	return smr_conn_mgr_connect(ctx, peer, conn);
}

/*
 * Ends a connection whose peer has gone or is damaged: delivers what it had
 * published and fails the rest. Frees it as soon as the peer is quiet.
 */
void smr_conn_mgr_close(struct smr_conn *conn);

/* Calls a peer that receives wait for: only contact lets us see its death. */
void smr_conn_mgr_watch(struct smr_ep_ctx *ctx, struct smr_peer *peer);

/* The periodic look at all peers for deaths, and at some for unrung traffic. */
void smr_conn_mgr_tick(struct smr_ep_ctx *ctx);

/* Drops every connection's operations, for a context that closes. */
void smr_conn_mgr_drop_all(struct smr_ep_ctx *ctx);

/* The same for a context that stays open, whose peers see their links close. */
void smr_conn_mgr_disconnect_all(struct smr_ep_ctx *ctx);

/*
 * Follows either, without the lock. Returns once no peer can write the buffers
 * of the dropped receives.
 */
void smr_conn_mgr_await_writers(struct smr_ep_ctx *ctx);

#endif
