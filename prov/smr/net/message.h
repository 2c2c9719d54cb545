/* SPDX-License-Identifier: BSD-2-Clause */
/* Hands the messages of remote peers to the core, which matches them. */
#ifndef SMR_NET_MESSAGE_H
#define SMR_NET_MESSAGE_H

#include "net/conn.h"

/* Fails only without memory, and has then done nothing. */
int smr_net_take_message(struct smr_net_conn *conn,
			 const struct smr_packet *packet);

void smr_net_start_recv(struct smr_rndv *rndv, const struct iov_list *dest,
			bool prompt);
void smr_net_discard(struct smr_rndv *rndv);

/* Answers a fenced message once all before it are matched. False until then. */
bool smr_net_lift_fence(struct smr_net_conn *conn);

/* Fails the messages that wait for a receive. All pulls must have ended. */
void smr_net_messages_abort(struct smr_net_conn *conn);

#endif
