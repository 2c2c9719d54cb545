/* SPDX-License-Identifier: BSD-2-Clause */
#include "journal/recovery.h"

#include "journal/position.h"
#include "journal/replay.h"

bool smr_recovery_post(struct smr_conn *conn, enum smr_recovery_msg msg,
		       uint64_t first, uint64_t second)
{
	struct smr_command command = {.op = SMR_OP_JOURNAL,
				      .flags = SMR_SLOT_DETAIL,
				      .tag = first,
				      .data = second,
				      .detail.method = msg};
	struct iov_list nothing;

	iov_list_single(&nothing, NULL, 0);
	return !smr_command_post(conn, &command, &nothing);
}

int smr_recovery_receive(struct smr_conn *conn, const struct smr_command *msg)
{
	uint8_t kind = msg->detail.method;

	/* The peer may be asleep, with more to say. */
	conn->made_room = true;
	if (kind < SMR_RECOVERY_REPLY && conn->ctx->recorder)
		return smr_replay_receive(conn, kind, msg->tag, msg->data);
	if (kind != SMR_RECOVERY_REPLY || !conn->sender ||
	    msg->data > UINT16_MAX)
		return smr_conn_damage(conn, "a note about no journal");
	smr_position_receive(conn, msg->tag, (int) msg->data);
	return 0;
}

void smr_recovery_begin(struct smr_conn *conn)
{
	smr_position_begin(conn);
	smr_replay_begin(conn);
}

void smr_recovery_end(struct smr_conn *conn)
{
	smr_replay_end(conn);
	conn->recovering = false;
}

bool smr_recovery_work(struct smr_conn *conn)
{
	uint32_t before = conn->tx.pos;
	bool moved;

	if (smr_link_state(&conn->link) != SMR_LINK_OPEN)
		return false;
	smr_position_send(conn);
	moved = smr_replay_advance(conn);
	conn->recovering =
		smr_position_is_unsent(conn) || smr_replay_is_due(conn);
	return moved || conn->tx.pos != before;
}
