/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef SMR_SHM_RNDV_H
#define SMR_SHM_RNDV_H

/*
 * The receiving half of a long payload, for messages and RMA writes alike.
 *
 * The sender proposes a method, but the receiver has the last word: it falls
 * back to SAR when CMA is refused, and to CMA when the sender stops pushing.
 * The sender's operation ends only with our response, so its buffer is valid
 * for as long as its link is open.
 */

#include "mem/buf.h"
#include "shm/command.h"

struct smr_rndv_rx {
	struct dlist entry;
	struct hash_node by_id;
	struct smr_conn *conn;
	/* Runs once, with 0 or a positive error, and may free the transfer. */
	void (*done)(struct smr_rndv_rx *rndv, int err);
	struct iov_list remote;
	struct smr_buf dest;
	size_t front;	 /* the bytes from here... */
	size_t back;	 /* ...to here have neither come nor been offered */
	uint64_t number; /* of a message: how many came before it */
	uint64_t started;
	unsigned chunks;
	int error;
	uint32_t id;
	uint8_t method;
	uint8_t eager;
	bool is_message;
	bool active;
	bool asked; /* the sender knows which segments to push */
	bool cma_failed;
	bool into_heap; /* which the sender can map */
	bool commits;	/* is to be durable before it ends */
};

static inline bool smr_rndv_rx_by_sar(const struct smr_rndv_rx *rndv)
{
	return rndv->method <= SMR_METHOD_SAR_NT;
}

/* Parks a transfer for a command whose sender awaits a response. */
void smr_rndv_rx_init(struct smr_rndv_rx *rndv, struct smr_conn *conn,
		      const struct smr_command *command);

/*
 * Moves dest.len bytes, which the caller has set. It is prompt if the command
 * has only just been read, so that no eager segment has been missed.
 */
void smr_rndv_rx_start(struct smr_rndv_rx *rndv, bool prompt);

/* Ends a transfer that has failed or arrived, unless a chunk is still out. */
bool smr_rndv_rx_settle(struct smr_rndv_rx *rndv);

/* Starts over by SAR, after a single copy has failed. */
void smr_rndv_rx_fall_back(struct smr_rndv_rx *rndv);

/* Ends a parked transfer without moving anything. */
void smr_rndv_rx_decline(struct smr_rndv_rx *rndv, int err);

void smr_rndv_rx_take_segment(struct smr_conn *conn,
			      const struct smr_command *segment);

/* Does a bounded amount. False if all that is left waits for the sender. */
bool smr_rndv_rxs_advance(struct smr_conn *conn);

/* Before a close: tells the sender of the messages that have arrived. */
void smr_rndv_rxs_close(struct smr_conn *conn);

/* Fails all transfers but those that the sender is writing just now. */
void smr_rndv_rxs_abort(struct smr_conn *conn);

/* Fails those too, once the sender is quiet. */
void smr_rndv_rxs_abandon(struct smr_conn *conn);

#endif
