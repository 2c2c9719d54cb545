/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Sends, RMA and atomics, from the API down to the transport. An operation that
 * must follow open ones, such as a fenced one, waits in its connection's
 * backlog.
 */
#ifndef SMR_CORE_SEND_H
#define SMR_CORE_SEND_H

#include "core/conn.h"

/*
 * Starts an operation whose arguments have been checked. On any error nothing
 * has been sent, and no completion will follow.
 */
int smr_send(struct smr_ep_ctx *ctx, const struct smr_request *request);

/* As smr_send(), but a request that finds no room joins the backlog. */
int smr_send_or_hold(struct smr_ep_ctx *ctx, const struct smr_request *request);

/*
 * Returns err, except that a datagram to an absent peer succeeds and is lost.
 */
int smr_send_dgram_drop(struct smr_ep_ctx *ctx,
			const struct smr_request *request, int err);

/* Tries what has been held back. False if nothing could go. */
bool smr_send_backlog(struct smr_conn *conn);

/* Whether the oldest of the backlog waits only for room at the peer. */
bool smr_send_awaits_room(const struct smr_conn *conn);

void smr_send_fail_backlog(struct smr_conn *conn, int err);

#endif
