/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef SMR_PROTO_BACKPRESSURE_H
#define SMR_PROTO_BACKPRESSURE_H

/*
 * Keeps unexpected data within FI_SMR_UNEXPECTED_LIMIT. Long payloads may fill
 * three quarters of it. The rest is for headers and short messages, and past
 * that a sender's gate refuses new messages while its transfers go on.
 */

#include "proto/conn.h"

/* Whether a long payload may be pulled: ever, and now. */
bool smr_backpressure_could_fit(size_t len);
bool smr_backpressure_fits(struct smr_inbox *inbox, size_t len);

/* Follows the queuing of an unexpected message. */
void smr_backpressure_apply(struct smr_conn *conn);

/* Follows the removal of one. */
void smr_backpressure_review(struct smr_inbox *inbox,
			     const struct smr_peer *source);

#endif
