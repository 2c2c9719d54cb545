/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Responses to messages. A sender may have more messages open than the response
 * queue holds, and need not poll while they are received. A response is owed
 * from the message's arrival to its end, and is then sent or held:
 *
 *	receiver                           sender
 *	message ends, room: response --->  completes that send
 *	message ends, no room: hold it
 *	none is owed: cumulative ack --->  completes all earlier sends
 *
 * A close sends the cumulative acknowledgement too.
 *
 * Invariant: once its messages have all been received, a sender can finish even
 * if this side never polls again.
 */
#ifndef SMR_SHM_ACK_H
#define SMR_SHM_ACK_H

#include "shm/conn.h"

/*
 * Notes that the message which is arriving awaits a response. False if there is
 * no memory to hold one.
 */
bool smr_ack_expect(struct smr_shm_conn *conn);

/* Undoes that, for a message that stays in the command queue. */
void smr_ack_forget(struct smr_shm_conn *conn);

/* Sends or holds the response. The error is 0 or positive. */
void smr_ack_send(struct smr_shm_conn *conn, uint32_t id, int err,
		  uint64_t cost);

/* Sends held responses. False if there is no room for them yet. */
bool smr_ack_flush(struct smr_shm_conn *conn);

/* For a close, when any response may use the share kept for RMA too. */
bool smr_ack_has_any_room(struct smr_shm_conn *conn);

/*
 * Call after failing the open messages at a close. If the responses did not all
 * fit, it acknowledges the messages before the first that failed.
 */
void smr_ack_close(struct smr_shm_conn *conn, uint64_t first_unsure);

/* Call after the connection's last transfer has ended. */
void smr_ack_destroy(struct smr_shm_conn *conn);

#endif
