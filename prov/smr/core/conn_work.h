/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The core's part in a transport's progress on a connection, and in its end.
 */
#ifndef SMR_CORE_CONN_WORK_H
#define SMR_CORE_CONN_WORK_H

#include "core/conn.h"

/* Deferred fetches, replay and the backlog. False if none of them moved. */
bool smr_conn_progress(struct smr_conn *conn);

static inline bool smr_conn_has_work(const struct smr_conn *conn)
{
	return !dlist_empty(&conn->deferred) || !dlist_empty(&conn->backlog) ||
	       (conn->session && conn->session->has_work);
}

/* Fails the backlog, and ends the journal's session. */
void smr_conn_abort(struct smr_conn *conn, int err);

/* Fails the receives that only this peer could have filled. */
void smr_conn_note_death(struct smr_conn *conn);

#endif
