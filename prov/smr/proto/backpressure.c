/* SPDX-License-Identifier: BSD-2-Clause */
#include "proto/backpressure.h"

#include "base/log.h"
#include "base/settings.h"

static void tell_of_limit(struct smr_inbox *inbox)
{
	if (!inbox->told_of_limit)
		SMR_WARN(EP_DATA,
			 "unexpected messages have reached their limit of %zu "
			 "bytes, so senders wait; post receives sooner, or "
			 "raise FI_SMR_UNEXPECTED_LIMIT\n",
			 smr_settings.unexpected_limit);
	inbox->told_of_limit = true;
}

static size_t payload_share(void)
{
	return smr_settings.unexpected_limit / 4 * 3;
}

bool smr_backpressure_could_fit(size_t len)
{
	return len <= payload_share();
}

bool smr_backpressure_fits(struct smr_inbox *inbox, size_t len)
{
	if (len <= payload_share() &&
	    inbox->held_bytes <= payload_share() - len)
		return true;
	tell_of_limit(inbox);
	return false;
}

void smr_backpressure_apply(struct smr_conn *conn)
{
	struct smr_inbox *inbox = conn->port->inbox;

	if (likely(inbox->held_bytes <= smr_settings.unexpected_limit) ||
	    !dlist_empty(&conn->throttled))
		return;
	tell_of_limit(inbox);
	dlist_append(&inbox->throttled, &conn->throttled);
	smr_conn_set_gate(conn, SMR_GATE_THROTTLED, 0);
}

/* A sender with nothing queued goes free: its next message may be awaited. */
void smr_backpressure_review(struct smr_inbox *inbox,
			     const struct smr_peer *source)
{
	bool room = inbox->held_bytes <= smr_settings.unexpected_limit;

	if (!room && source->unexpected)
		return;
	dlist_foreach(&inbox->throttled, struct smr_conn, conn, throttled) {
		if (!room && conn->source != source)
			continue;
		dlist_detach(&conn->throttled);
		smr_conn_set_gate(conn, 0, SMR_GATE_THROTTLED);
		smr_link_notify(&conn->link);
	}
}
