/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef SMR_JOURNAL_REPLAY_H
#define SMR_JOURNAL_REPLAY_H

/* The sender's half of recovery (see session.h): replaying and trimming. */

#include "journal/session.h"

void smr_replay_begin(struct smr_conn *conn);
void smr_replay_end(struct smr_conn *conn);

int smr_replay_receive(struct smr_conn *conn, enum smr_recovery_msg msg,
		       uint64_t first, uint64_t second);

bool smr_replay_is_due(const struct smr_conn *conn);

/* False if it got no further in the journal. */
bool smr_replay_advance(struct smr_conn *conn);

#endif
