/* SPDX-License-Identifier: BSD-2-Clause */
/* Hands incoming messages to the core, and responds to their senders. */
#ifndef SMR_SHM_MESSAGE_H
#define SMR_SHM_MESSAGE_H

#include "core/message.h"
#include "shm/rndv.h"

/* A message's rendezvous, as the core and as the methods see it. */
struct smr_shm_rndv {
	struct smr_rndv base;
	struct smr_rndv_rx rx;
	bool is_pooled;
};

/* Gives -FI_ENOMEM, having done nothing, if the command must be tried again. */
int smr_shm_take_message(struct smr_shm_conn *conn,
			 const struct smr_command *command);

/* The calls of struct smr_conn_ops. */
void smr_shm_start_recv(struct smr_rndv *rndv, const struct iov_list *dest,
			bool prompt);
void smr_shm_discard(struct smr_rndv *rndv);

/* Responds to a fenced message. False while an earlier one is unmatched. */
bool smr_shm_lift_fence(struct smr_shm_conn *conn);

#endif
