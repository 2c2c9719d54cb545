/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef SMR_SHM_POLL_H
#define SMR_SHM_POLL_H

/*
 * Progress. A poll looks at a few hot connections and at the doorbell, so its
 * cost does not grow with the number of peers. Every step is bounded.
 */

#include "shm/conn.h"
#include "shm/op.h"

/* Serves a batch of commands, of which at least one has come. */
void smr_progress_commands(struct smr_conn *conn);

/* The doorbell, scheduled work, and the review of the hot connections. */
void smr_progress_rest(struct smr_ep_ctx *ctx);

static ALWAYS_INLINE void smr_progress(struct smr_ep_ctx *ctx)
{
	for (uint32_t i = 0; i < ctx->hot_count; i++) {
		struct smr_conn *conn = ctx->hot[i];

		if (smr_consumer_peek(&conn->rx))
			smr_progress_commands(conn);
		else if (unlikely(smr_producer_is_cold(&conn->tx)))
			smr_producer_warm(&conn->tx);
		if (conn->awaiting)
			smr_ops_poll(conn);
	}
	if (unlikely(smr_bell_rang(ctx->header) || !dlist_empty(&ctx->work) ||
		     !--ctx->polls_to_review))
		smr_progress_rest(ctx);
}

/* Looks at one connection, hot or not. False if nothing had come. */
bool smr_progress_visit(struct smr_conn *conn);

/* Takes in all that a peer published before it went. False without memory. */
bool smr_progress_drain(struct smr_conn *conn);

/* Stops polling and scheduling a connection. */
void smr_progress_forget(struct smr_conn *conn);

/*
 * Prepares to sleep on the shm endpoint's wake-up socket. After true, anything
 * new makes the wake-up socket readable; false means that there is more to do
 * first.
 */
bool smr_progress_arm(struct smr_ep_ctx *ctx);

#endif
