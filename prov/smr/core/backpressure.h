/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Backpressure: bounds the memory of unexpected messages (the allowance)
 * without deadlocking their senders. Each sender is in one of three states, by
 * how full the allowance is:
 *
 *	free        below 3/4
 *	RENDEZVOUS  from 3/4: it sends only headers, unless it injects
 *	THROTTLED   from 7/8: its new messages get -FI_EAGAIN
 *
 *	sender                      receiver
 *	message  ---------------->  no match: charge the allowance
 *	         <-- restrain ----  once that passes a mark
 *	         <-- restrain ----  lifted by a refund, or by growth
 *
 * Invariant: a sender that holds less than its equal share of the last eighth
 * is never restrained, so one sender's flood stops no other.
 *
 * A receiver that drains a restrained sender's messages makes room by itself.
 * One that waits for something else may be waiting for that sender, so its
 * allowance grows, as far as the machine's memory permits. A limit that the
 * user set does not grow; only headers may then pass it.
 */
#ifndef SMR_CORE_BACKPRESSURE_H
#define SMR_CORE_BACKPRESSURE_H

#include "core/conn.h"

/* What an unexpected message costs its receiver. */
struct smr_charge {
	uint32_t header; /* its part of bytes, if it has no payload */
	size_t bytes;
};

void smr_allowance_init(struct smr_allowance *allowance);

/* Whether a long payload is ever worth fetching, and whether it fits now. */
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
