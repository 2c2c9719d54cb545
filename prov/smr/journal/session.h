/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Replay, between a sender that records and a receiver that was restored. The
 * sender's half is in replay.c, and the receiver's in position.c.
 *
 *   receiver                     sender's state (enum smr_recipient_phase)
 *   HAVE, for each range  ---->  LISTENING
 *   READY                 ---->  ANSWERING
 *                         <----  REPLY; REPLAYING, or REFUSED on an error
 *                         <----  the missing messages in order; then LIVE
 *   TRIM, at any time     ---->  frees space in the journal
 *
 * Invariant: new sends wait until LIVE, so the receiver gets each message that
 * it lacks once, in order. Both ends count, and no sequence number is sent.
 */
#ifndef SMR_JOURNAL_SESSION_H
#define SMR_JOURNAL_SESSION_H

#include "core/conn.h"

/* Each has two values, which travel as a request's tag and data. */
enum smr_recovery_msg {
	SMR_RECOVERY_HAVE,  /* the messages from one number up to another */
	SMR_RECOVERY_READY, /* that was all of the position */
	SMR_RECOVERY_TRIM, /* no restart will ask for those below this number */
	SMR_RECOVERY_REPLY, /* the number at which replay ends, and an error */
};

struct smr_recovery {
	struct smr_session base;
	struct smr_sender *sender; /* if we count what the peer records */
	uint64_t sent_up_to;	   /* how much of our position is sent */
	uint64_t sent_trim;
	unsigned posts; /* messages sent so far, to detect progress */
};

static inline struct smr_recovery *smr_recovery_of(const struct smr_conn *conn)
{
	return owner_of(conn->session, struct smr_recovery, base);
}

/* False if the peer has no room for it. */
static inline bool smr_recovery_post(struct smr_conn *conn,
				     enum smr_recovery_msg msg, uint64_t first,
				     uint64_t second)
{
	struct smr_request request = {.op = SMR_OP_JOURNAL,
				      .datatype = msg,
				      .tag = first,
				      .data = second};

	if (conn->ops->send(conn, &request))
		return false;
	smr_recovery_of(conn)->posts++;
	return true;
}

/* Makes progress call the session until it has no work left. */
static inline void smr_recovery_schedule(struct smr_conn *conn)
{
	conn->session->has_work = true;
	smr_conn_schedule(conn);
}

#endif
