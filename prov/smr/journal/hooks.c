/* SPDX-License-Identifier: BSD-2-Clause */
#include "journal/hooks.h"

#include <stdlib.h>

#include "core/lifecycle.h"
#include "journal/position.h"
#include "journal/recorder.h"
#include "journal/replay.h"

static int receive(struct smr_conn *conn, unsigned kind, uint64_t first,
		   uint64_t second)
{
	if (kind < SMR_RECOVERY_REPLY && conn->ctx->journal.recorder)
		return smr_replay_receive(conn, kind, first, second);
	if (kind != SMR_RECOVERY_REPLY || !smr_recovery_of(conn)->sender ||
	    second > UINT16_MAX)
		return -FI_EIO;
	smr_position_receive(conn, first, (int) second);
	return 0;
}

static bool progress(struct smr_conn *conn)
{
	struct smr_recovery *recovery = smr_recovery_of(conn);
	unsigned before = recovery->posts;
	bool moved;

	if (conn->ops->state(conn) != SMR_CONN_OPEN)
		return false;
	smr_position_send(conn);
	moved = smr_replay_advance(conn);
	recovery->base.has_work =
		smr_position_is_unsent(conn) || smr_replay_is_due(conn);
	return moved || recovery->posts != before;
}

static void close_session(struct smr_conn *conn)
{
	smr_replay_end(conn);
	free(smr_recovery_of(conn));
}

static int on_connect(struct smr_conn *conn)
{
	struct smr_recovery *recovery = calloc(1, sizeof(*recovery));

	if (!recovery || !smr_position_admit(conn, &recovery->sender)) {
		free(recovery);
		return -FI_ENOMEM;
	}
	recovery->base = (struct smr_session){.number = smr_position_number,
					      .receive = receive,
					      .progress = progress,
					      .close = close_session};
	conn->session = &recovery->base;
	if (recovery->sender)
		smr_recovery_schedule(conn);
	smr_replay_begin(conn);
	return 0;
}

int smr_journal_open_ctx(struct smr_ep_ctx *ctx)
{
	struct smr_journal *journal = &ctx->journal;
	int err = smr_recorder_open(ctx);

	if (err)
		return err;
	journal->before_publish =
		journal->recorder ? smr_recorder_record : NULL;
	journal->on_completion =
		journal->position ? smr_position_complete : NULL;
	journal->on_connect =
		journal->recorder || journal->position ? on_connect : NULL;
	err = smr_ep_ctx_open(ctx);
	if (err)
		smr_recorder_close(ctx);
	else
		smr_position_announce(ctx);
	return err;
}

void smr_journal_close(struct smr_ep_ctx *ctx)
{
	smr_recorder_close(ctx);
	smr_position_destroy(ctx);
}
