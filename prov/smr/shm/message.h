/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Hands the messages in the command queue to the core, and answers their
 * senders.
 */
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

/* Answers a fenced message, if none before it waits. False if one does. */
bool smr_shm_lift_fence(struct smr_shm_conn *conn);

#endif
