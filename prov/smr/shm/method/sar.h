/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Segmentation and reassembly (SAR): two copies. The sender pushes segments
 * through SAR buffers or, with none free, through the command queue. The
 * replies to RMA reads travel the same way.
 *
 *	sender                           receiver
 *	command, eager segments ------>  no destination yet: drop them
 *	        <-- GO or RESTART -----  has a destination: ask
 *	segments (SMR_OP_DATA) ------->  copy out, free each buffer
 *	        <-- DONE --------------  has every byte
 *
 * The sender pushes while offset < end. GO moves the end; RESTART also goes
 * back to byte 0. If the sender stops pushing, the receiver switches to CMA.
 *
 * Invariant: the receiver has every byte before front, and drops any segment
 * that would leave a gap. So a repeated segment does no harm.
 */
#ifndef SMR_SHM_METHOD_SAR_H
#define SMR_SHM_METHOD_SAR_H

#include "mem/buf.h"
#include "shm/rndv.h"

struct smr_sar_tx {
	struct dlist entry; /* empty while it has nothing to push */
	struct smr_buf source;
	struct smr_stage *stage; /* if the source is on a GPU */
	size_t offset;
	size_t end;
	uint32_t id;
	uint8_t op; /* SMR_OP_DATA or SMR_OP_REPLY */
	bool swaps; /* it prefers swap buffers to those of the pools */
	bool non_temporal;
	int error; /* the source is gone; sent in the last segment */
	/* If not NULL, runs after the last segment or an abort. */
	void (*done)(struct smr_shm_conn *conn, struct smr_sar_tx *sar,
		     int err);
};

/* Queues the transfer unless it is queued, and pushes what it can at once. */
void smr_sar_tx_start(struct smr_shm_conn *conn, struct smr_sar_tx *sar);

/* Pushes a bounded amount. False if nothing could be pushed. */
bool smr_sar_txs_push(struct smr_shm_conn *conn);

void smr_sar_txs_abort(struct smr_shm_conn *conn);

/* Sends a reply of up to SMR_INJECT_MAX as one segment, if there is room. */
bool smr_sar_reply_now(struct smr_shm_conn *conn, uint32_t id, const void *data,
		       size_t len);

/* The receiver's half: see struct smr_method_ops. */
void smr_sar_start(struct smr_rndv_rx *rndv);
bool smr_sar_advance(struct smr_shm_conn *conn, struct smr_rndv_rx **oldest,
		     unsigned count);
void smr_sar_take_segment(struct smr_shm_conn *conn,
			  const struct smr_command *segment);

#endif
