/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef SMR_JOURNAL_POSITION_H
#define SMR_JOURNAL_POSITION_H

/*
 * The receiver's half of recovery (see session.h). A position is the set of
 * recorded messages whose completions the application has read or, if they have
 * none, whose receives have ended. Only a restored endpoint keeps one.
 */

#include <rdma/fi_ext_smr.h>

#include "core/recv.h"

struct smr_conn;

/* These three are the calls of fi_smr_journal(3). */
int smr_position_restore(struct smr_ep_ctx *ctx, const struct fi_smr_run *runs,
			 size_t count);
int smr_position_read(struct smr_ep_ctx *ctx, struct fi_smr_run *runs,
		      size_t *count);
int smr_position_trim(struct smr_ep_ctx *ctx, const struct fi_smr_run *runs,
		      size_t count);

/* Connects to the senders in the restored position, once the ep_ctx is open. */
void smr_position_announce(struct smr_ep_ctx *ctx);
void smr_position_destroy(struct smr_ep_ctx *ctx);

/* Finds or adds the peer as a sender, if it is one. False without memory. */
bool smr_position_admit(struct smr_conn *conn, struct smr_sender **sender);

bool smr_position_is_unsent(const struct smr_conn *conn);
void smr_position_send(struct smr_conn *conn);
void smr_position_receive(struct smr_conn *conn, uint64_t replay_end,
			  int refusal);

/* Gives an arriving message its sender's next sequence number. */
void smr_position_number(struct smr_conn *conn, struct smr_envelope *envelope);

/* The on_completion hook. queued says whether a CQ entry was just written. */
void smr_position_complete(const struct smr_envelope *envelope, bool queued);

#endif
