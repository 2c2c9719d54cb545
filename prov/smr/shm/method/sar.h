/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef SMR_SHM_METHOD_SAR_H
#define SMR_SHM_METHOD_SAR_H

/*
 * The sending half of segmentation and reassembly. A stream pushes a payload
 * in segments, through SAR buffers or, with none free, through the queue
 * itself.
 */

#include "mem/buf.h"
#include "shm/rndv.h"

struct smr_sar_tx {
	struct dlist entry; /* empty while it has nothing to push */
	struct smr_buf source;
	size_t offset;
	size_t end;
	uint32_t id;
	uint8_t op; /* SMR_OP_DATA or SMR_OP_REPLY */
	bool non_temporal;
	int error; /* the source has gone; the last segment says so */
	/* If not NULL, runs once the last segment is out or the stream is cut.
	 */
	void (*done)(struct smr_shm_conn *conn, struct smr_sar_tx *sar,
		     int err);
};

/* Queues the stream unless it is queued, and pushes what it can at once. */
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
