/* SPDX-License-Identifier: BSD-2-Clause */
/* Turns new links into connections, and ends connections. */
#ifndef SMR_SHM_CONN_MGR_H
#define SMR_SHM_CONN_MGR_H

#include "shm/conn.h"

/* Takes on the links that the service thread has made. */
void smr_conn_mgr_accept(struct smr_shm *shm);

int smr_conn_mgr_connect(struct smr_transport *transport,
			 struct smr_peer *peer);

/*
 * Ends a connection whose peer has gone or is damaged: delivers what it had
 * published and fails the rest. Frees it once the peer can no longer write.
 */
void smr_conn_mgr_close(struct smr_shm_conn *conn);

/* At each tick: checks all peers for death, and some for a missed doorbell. */
void smr_conn_mgr_tick(struct smr_shm *shm);

/* Drops every connection's operations, for a context that closes. */
void smr_conn_mgr_drop_all(struct smr_shm *shm);

/* The same for a context that stays open, whose peers see their links close. */
void smr_conn_mgr_disconnect_all(struct smr_transport *transport);

/*
 * Call after either, without the lock. Returns once no peer can write the
 * buffers of the dropped receives.
 */
void smr_conn_mgr_await_writers(struct smr_transport *transport);

#endif
