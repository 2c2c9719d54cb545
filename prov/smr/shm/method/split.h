/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef SMR_SHM_METHOD_SPLIT_H
#define SMR_SHM_METHOD_SPLIT_H

/*
 * Transfers that take one copy: the receiver reads the sender's memory, by CMA
 * or through a mapping, and offers it the back half as chunks.
 */

#include "shm/rndv.h"

/* The receiver's half: see struct smr_method_ops. */
void smr_split_start(struct smr_rndv_rx *rndv);
bool smr_split_advance(struct smr_shm_conn *conn, struct smr_rndv_rx **oldest,
		       unsigned count);

/* The sender's half: copies a few offered chunks. False if there were none. */
bool smr_split_help(struct smr_shm_conn *conn);

/* Notes the chunks that the sender has finished. False if there were none. */
bool smr_chunks_collect(struct smr_shm_conn *conn);

/* Does one chunk that the sender has not begun. False if there is none. */
bool smr_chunks_take_back(struct smr_shm_conn *conn);

/* Whether no open chunk is one that the sender may write through a mapping. */
bool smr_chunks_are_by_cma(const struct smr_shm_conn *conn);

/* Fails all chunks but those being written; and, with a quiet sender, all. */
void smr_chunks_revoke(struct smr_shm_conn *conn);
void smr_chunks_abandon(struct smr_shm_conn *conn);

#endif
