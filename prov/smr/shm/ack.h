/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef SMR_SHM_ACK_H
#define SMR_SHM_ACK_H

/*
 * Responses to messages. A sender may have more messages open than the response
 * queue holds, and need not poll while they are received.
 *
 * Responses that do not fit wait in private memory. Whenever no message is left
 * open, and at a close, one cumulative acknowledgement stands in for them, so
 * the sender can finish even if this side never polls again.
 */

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

/* At a close no access is served, so any response may use that share too. */
bool smr_ack_has_any_room(struct smr_shm_conn *conn);

/*
 * Follows the failure of the open messages at a close. If those responses did
 * not all fit, it acknowledges the messages before the first that failed.
 */
void smr_ack_close(struct smr_shm_conn *conn, uint64_t first_unsure);

/* Follows the end of the connection's last transfer. */
void smr_ack_destroy(struct smr_shm_conn *conn);

#endif
