/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef SMR_PEER_CONTACT_H
#define SMR_PEER_CONTACT_H

/*
 * Calls between stations. A call is one short-lived connection with one
 * greeting each way, which the two service threads finish by themselves.
 */

#include "peer/report.h"
#include "peer/station.h"

/*
 * Starts contact with a name, unless it is under way, and waits for it until
 * the deadline. 0 means that the outcome is or will be news; -EAGAIN, that the
 * call could not be placed yet.
 */
int smr_contact_link(struct smr_station *station, const struct smr_name *name,
		     uint64_t deadline);

/* Maps all that the peer's table of keys has grown to; -EAGAIN until then. */
int smr_contact_keys(struct smr_link *link, uint64_t deadline);

/*
 * Asks for the peer's deep pool, without waiting. Gives 0 once link->deep is
 * the caller's to use, -EAGAIN until then, and -ENOSPC if it never will be.
 */
int smr_contact_deep(struct smr_link *link);

/* Unmaps a deep pool that the peer has closed. */
void smr_contact_forget_deep(struct smr_link *link);

/* Sends a full report to every caller that awaits one. */
void smr_contact_report(struct smr_station *station,
			const struct smr_report *report);

/* Asks for the segment that link->mappings wants. Needs the service lock. */
int smr_contact_segment(struct smr_link *link, uint64_t deadline);

int smr_contact_reserve_fd(struct smr_station *station);

/* These need the service lock. */
void smr_contact_accept(struct smr_watch *listener);
void smr_call_end(struct smr_call *call); /* NULL is allowed */
void smr_calls_end(struct smr_station *station);

#endif
