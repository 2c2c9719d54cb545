/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef SMR_JOURNAL_POSITION_H
#define SMR_JOURNAL_POSITION_H

/*
 * The receiver's half of recovery: which recorded messages the application has
 * had. It has had one once it has read the completion, or, if there is none to
 * read, once the receive has ended. Only a restored context keeps count.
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

/* Makes contact with the senders that a context, now open, was restored with.
 */
void smr_position_announce(struct smr_ep_ctx *ctx);
void smr_position_destroy(struct smr_ep_ctx *ctx);

/* Finds or adds the peer as a sender, if it is one. False without memory. */
bool smr_position_admit(struct smr_conn *conn, struct smr_sender **sender);

bool smr_position_is_unsent(const struct smr_conn *conn);
void smr_position_send(struct smr_conn *conn);
void smr_position_receive(struct smr_conn *conn, uint64_t replay_end,
			  int refusal);

/* Gives an arriving message the next number of its sender. */
void smr_position_number(struct smr_conn *conn, struct smr_envelope *envelope);

/* A receive has ended, and has just queued a completion or has none. */
void smr_position_complete(const struct smr_envelope *envelope, bool queued);

#endif
