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

/* Precedes the adoption of a link. False without memory. */
bool smr_position_admit(struct smr_ep_ctx *ctx, struct smr_link *link);
void smr_position_begin(struct smr_conn *conn);

bool smr_position_is_unsent(const struct smr_conn *conn);
void smr_position_send(struct smr_conn *conn);
void smr_position_receive(struct smr_conn *conn, uint64_t replay_end,
			  int refusal);

/* The next message's number, and the step past it once it has been taken in. */
uint64_t smr_position_next(const struct smr_sender *sender);
void smr_position_advance(struct smr_conn *conn);

/* A receive has ended, and has just queued a completion or has none. */
void smr_position_complete(const struct smr_envelope *envelope, bool queued);

#endif
