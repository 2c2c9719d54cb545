/* SPDX-License-Identifier: BSD-2-Clause */
#include "core/conn_work.h"

#include "core/message.h"
#include "core/send.h"

bool smr_conn_progress(struct smr_conn *conn)
{
	bool moved = !dlist_empty(&conn->deferred) && smr_messages_fetch(conn);

	if (unlikely(conn->session) && conn->session->has_work)
		moved |= conn->session->progress(conn);
	if (!dlist_empty(&conn->backlog))
		moved |= smr_send_backlog(conn);
	return moved;
}

void smr_conn_abort(struct smr_conn *conn, int err)
{
	smr_send_fail_backlog(conn, err);
	if (conn->session)
		conn->session->close(conn);
	conn->session = NULL;
}

void smr_conn_note_death(struct smr_conn *conn)
{
	/* Receives directed at a newer incarnation must stay posted. */
	if (conn->peer->conn != conn)
		return;
	SMR_INFO(EP_DATA, "%s has died\n", conn->peer->name.text);
	smr_recv_fail_from(conn->ctx, conn->source, SMR_EGONE);
	smr_map_note_death(&conn->ctx->map, conn->source);
	if (conn->ctx->config.connected)
		smr_recv_fail_all(conn->ctx, SMR_EGONE);
}
