/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef SMR_CORE_BACKPRESSURE_H
#define SMR_CORE_BACKPRESSURE_H

/*
 * Bounds the memory of unexpected messages without deadlocking their senders.
 * As the endpoint's allowance fills, it restrains senders in two steps:
 *
 *	3/4	Payloads stay with their senders, who send only headers. An
 *		injected payload has to come, so it still does.
 *	7/8	Senders are refused new messages.
 *
 * The last eighth is shared out equally, and a sender that holds less than its
 * share is never restrained. So one sender's flood stops no other.
 *
 * A receiver that drains a restrained sender's messages makes room by itself.
 * One that instead waits for something else may be waiting for that sender, so
 * its allowance grows, as far as the machine's memory permits. A limit that the
 * user set does not grow; only headers may then pass it.
 */

#include "core/conn.h"

/* What an unexpected message costs its receiver. */
struct smr_charge {
	uint32_t header; /* this part, while the payload is with the sender */
	size_t bytes;
};

void smr_allowance_init(struct smr_allowance *allowance);

/* Whether a long payload is ever worth pulling, and whether it fits now. */
bool smr_backpressure_could_fit(const struct smr_allowance *allowance,
				size_t len);
bool smr_backpressure_fits(struct smr_conn *conn, size_t len);

/* Changes what a message of this sender costs. */
void smr_backpressure_charge(struct smr_conn *conn, struct smr_charge *charge,
			     struct smr_charge to);

/* Takes back the whole charge, as the message goes. */
void smr_backpressure_refund(struct smr_allowance *allowance,
			     struct smr_peer *source,
			     const struct smr_charge *charge);

/* Grows the allowance of a receiver that waits, and shrinks an unused one. */
void smr_backpressure_tick(struct smr_ep_ctx *ctx);

#endif
