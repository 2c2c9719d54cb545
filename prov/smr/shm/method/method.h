/* SPDX-License-Identifier: BSD-2-Clause */
/* The table of methods by which a long payload can travel. */
#ifndef SMR_SHM_METHOD_METHOD_H
#define SMR_SHM_METHOD_METHOD_H

#include "shm/rndv.h"

struct smr_method_ops {
	const char *name;
	bool by_segments;  /* the sender pushes it through shared buffers... */
	bool non_temporal; /* ...with stores that pass the caches */
	bool is_split;	   /* the receiver may offer the sender chunks */

	/* At the receiver, once the transfer has its destination. */
	void (*start)(struct smr_rndv_rx *rndv);

	/*
	 * Does a bounded amount for the oldest transfers, which all have this
	 * same function. False if all that is left waits for the sender.
	 */
	bool (*advance)(struct smr_shm_conn *conn, struct smr_rndv_rx **oldest,
			unsigned count);
};

extern const struct smr_method_ops smr_methods[SMR_METHOD_COUNT];

/*
 * Moves dest.len bytes, which the caller has set. It is prompt if the command
 * has only just been read, so that no eager segment has been missed.
 */
void smr_rndv_rx_start(struct smr_rndv_rx *rndv, bool prompt);

/* Does a bounded amount. False if all that is left waits for the sender. */
bool smr_rndv_rxs_advance(struct smr_shm_conn *conn);

/* Before a close: tells the sender of the messages that have arrived. */
void smr_rndv_rxs_close(struct smr_shm_conn *conn);

/* Fails all transfers but those that the sender is writing just now. */
void smr_rndv_rxs_abort(struct smr_shm_conn *conn);

/* Fails those too, once the sender is quiet. */
void smr_rndv_rxs_abandon(struct smr_shm_conn *conn);

#endif
