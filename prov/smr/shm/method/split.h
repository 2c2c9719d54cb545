/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef SMR_SHM_METHOD_SPLIT_H
#define SMR_SHM_METHOD_SPLIT_H

/*
 * Transfers that take one copy: the receiver reads the sender's memory, by CMA
 * or through a mapping, and offers it the back half as chunks.
 */

#include "shm/rndv.h"

/* What the sender is doing about our chunks. */
enum smr_sender_state {
	SMR_SENDER_IDLE,
	SMR_SENDER_BUSY,
	SMR_SENDER_FINISHED, /* a chunk, since we last looked */
};

/* Whether CMA can read the sender, who is told if not. */
bool smr_fetch_possible(struct smr_conn *conn);

/* Makes one bounded copy for the oldest transfers. False if none is ours. */
bool smr_fetch_advance(struct smr_conn *conn, struct smr_rndv_rx **oldest,
		       unsigned count, enum smr_sender_state sender);

enum smr_sender_state smr_chunks_collect(struct smr_conn *conn);

/* Does one chunk that the sender has not begun. False if there is none. */
bool smr_chunks_take_back(struct smr_conn *conn);

/* Whether no open chunk is one that the sender may write through a mapping. */
bool smr_chunks_are_by_cma(const struct smr_conn *conn);

/* Fails all chunks but those being written; and, with a quiet sender, all. */
void smr_chunks_revoke(struct smr_conn *conn);
void smr_chunks_abandon(struct smr_conn *conn);

#endif
