/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The table of methods by which a rendezvous moves its payload (see rndv.h). A
 * new method is a value of enum smr_method, a file here with both its ends, and
 * a row in method.c. The sender chooses it in send.c, or through tuner.c.
 */
#ifndef SMR_SHM_METHOD_METHOD_H
#define SMR_SHM_METHOD_METHOD_H

#include "shm/rndv.h"

struct smr_method_ops {
	const char *name;
	bool by_segments;  /* the sender pushes it through shared buffers... */
	bool non_temporal; /* ...with non-temporal stores */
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
 * Moves dest.len bytes to dest, which the caller has set. Prompt: the command
 * has only just been read, so no eager segment has been missed.
 */
void smr_rndv_rx_start(struct smr_rndv_rx *rndv, bool prompt);

/* Does a bounded amount. False if all that is left waits for the sender. */
bool smr_rndv_rxs_advance(struct smr_shm_conn *conn);

/* Before a close: tells the sender of the messages that have arrived. */
void smr_rndv_rxs_close(struct smr_shm_conn *conn);

/* Fails all transfers but those that the sender is writing just now. */
void smr_rndv_rxs_abort(struct smr_shm_conn *conn);

/* Fails those too, once the sender can no longer write. */
void smr_rndv_rxs_abandon(struct smr_shm_conn *conn);

#endif
