/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A program that repeats a refused call looks hung. So an endpoint that has
 * been held at a limit for some seconds says so, once, on standard error.
 */
#ifndef SMR_CORE_STALL_H
#define SMR_CORE_STALL_H

#include "core/conn.h"

#define SMR_STALL_WARN_AFTER (3 * SMR_SEC)

/* Notes a refusal, and gives -FI_EAGAIN. Conn is NULL for a receive. */
int smr_stall_refuse(struct smr_ep_ctx *ctx, enum smr_stall_cause cause,
		     struct smr_conn *conn);

/* Whether nothing has been accepted since a refusal before the last tick. */
bool smr_stall_has_lasted(const struct smr_ep_ctx *ctx);

void smr_stall_tick(struct smr_ep_ctx *ctx);

/* For a receiver that has no room to fetch a sender's payloads. */
void smr_stall_warn_of_payloads(struct smr_conn *conn);

#endif
