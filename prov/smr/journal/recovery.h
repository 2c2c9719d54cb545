/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef SMR_JOURNAL_RECOVERY_H
#define SMR_JOURNAL_RECOVERY_H

/*
 * The conversation between a sender that records and a receiver that was
 * restored; their control messages say which they are. The receiver tells what
 * it has, and the sender gives a verdict and then the rest, in order. So both
 * can count the messages, and none carries its sequence number.
 *
 * The sender's half is in replay.c, and the receiver's in position.c.
 */

#include "shm/command.h"

/* A note has two values, which travel as a command's tag and data. */
enum smr_recovery_msg {
	SMR_RECOVERY_HAVE,  /* the messages from one number up to another */
	SMR_RECOVERY_READY, /* that was all of the position */
	SMR_RECOVERY_TRIM, /* no restart will ask for those below this number */
	SMR_RECOVERY_REPLY, /* the number at which replay ends, and an error */
};

/* False if the queue is full. */
bool smr_recovery_post(struct smr_conn *conn, enum smr_recovery_msg msg,
		       uint64_t first, uint64_t second);
int smr_recovery_receive(struct smr_conn *conn, const struct smr_command *msg);

void smr_recovery_begin(struct smr_conn *conn);
void smr_recovery_end(struct smr_conn *conn);

/* Has progress call smr_recovery_work() until nothing is left. */
static inline void smr_recovery_schedule(struct smr_conn *conn)
{
	conn->recovering = true;
	smr_conn_schedule(conn);
}

/* Does a bounded amount. False if all that is left waits for the peer. */
bool smr_recovery_work(struct smr_conn *conn);

#endif
