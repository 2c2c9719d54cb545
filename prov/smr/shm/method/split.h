/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Single copy: the receiver reads the sender's memory, by CMA or through a
 * mapping of its heap. In a split copy it also offers the back half to the
 * sender as chunks, so that both cores copy.
 *
 *	sender                           receiver
 *	command, with its vector ----->  offer chunks from the back
 *	take a chunk, write it,          read from the front
 *	mark it DONE ----------------->  take back and read the rest
 *	        <-- response ----------  front meets back, no chunk out
 *
 * A chunk goes OFFERED -> TAKEN -> DONE or FAILED, or from OFFERED back to FREE
 * (wire/copy_chunk.h). The receiver reads a failed chunk itself.
 *
 * Invariant: one compare-and-swap gives each chunk to one side. A receive does
 * not end while the sender may be writing, and waits for no other chunk.
 */
#ifndef SMR_SHM_METHOD_SPLIT_H
#define SMR_SHM_METHOD_SPLIT_H

#include "shm/rndv.h"

/* The receiver's half: see struct smr_method_ops. */
void smr_split_start(struct smr_rndv_rx *rndv);
bool smr_split_advance(struct smr_shm_conn *conn, struct smr_rndv_rx **oldest,
		       unsigned count);

/* The sender's half: copies a few offered chunks. False if there were none. */
bool smr_split_help(struct smr_shm_conn *conn);

/* Notes the chunks that the sender has finished. False if there were none. */
bool smr_chunks_collect(struct smr_shm_conn *conn);

/* Takes back and reads one chunk that is still on offer. False if none is. */
bool smr_chunks_take_back(struct smr_shm_conn *conn);

/* Whether no open chunk is one that the sender may write through a mapping. */
bool smr_chunks_are_by_cma(const struct smr_shm_conn *conn);

/* Revoke fails all chunks but those being written; abandon fails all. */
void smr_chunks_revoke(struct smr_shm_conn *conn);
void smr_chunks_abandon(struct smr_shm_conn *conn);

#endif
