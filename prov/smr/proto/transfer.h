/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef SMR_PROTO_TRANSFER_H
#define SMR_PROTO_TRANSFER_H

/*
 * The receiving half of a long payload, for messages and RMA writes alike.
 *
 * The sender proposes a method, but the receiver has the last word: it falls
 * back to SAR when CMA is refused, and to CMA when the sender stops pushing.
 * The sender's operation ends only with our response, so its buffer is valid
 * for as long as its link is open.
 */

#include "proto/command.h"
#include "proto/memory.h"

struct smr_transfer {
	struct dlist entry;
	struct hash_node by_id;
	struct smr_conn *conn;
	/* Runs once, with 0 or a positive error, and may free the transfer. */
	void (*done)(struct smr_transfer *transfer, int err);
	struct iov_list remote;
	struct smr_memory dest;
	size_t front;	 /* the bytes from here... */
	size_t back;	 /* ...to here have neither come nor been offered */
	uint64_t number; /* of a message: how many came before it */
	uint64_t started;
	unsigned jobs;
	int error;
	uint32_t id;
	uint8_t method;
	uint8_t eager;
	bool is_message;
	bool active;
	bool asked; /* the sender knows which pieces to push */
	bool cma_failed;
	bool into_heap; /* which the sender can map */
	bool commits;	/* is to be durable before it ends */
};

static inline bool smr_transfer_by_sar(const struct smr_transfer *transfer)
{
	return transfer->method <= SMR_METHOD_SAR_STREAM;
}

/* Parks a transfer for a command whose sender awaits a response. */
void smr_transfer_init(struct smr_transfer *transfer, struct smr_conn *conn,
		       const struct smr_command *command);

/*
 * Moves dest.len bytes, which the caller has set. It is prompt if the command
 * has only just been read, so that no eager piece has been missed.
 */
void smr_transfer_start(struct smr_transfer *transfer, bool prompt);

/* Ends a transfer that has failed or arrived, unless a job is still out. */
bool smr_transfer_settle(struct smr_transfer *transfer);

/* Starts over by SAR, after a single copy has failed. */
void smr_transfer_fall_back(struct smr_transfer *transfer);

/* Ends a parked transfer without moving anything. */
void smr_transfer_decline(struct smr_transfer *transfer, int err);

void smr_transfer_take_piece(struct smr_conn *conn,
			     const struct smr_command *piece);

/* Does a bounded amount. False if all that is left waits for the sender. */
bool smr_transfers_advance(struct smr_conn *conn);

/* Before a close: tells the sender of the messages that have arrived. */
void smr_transfers_close(struct smr_conn *conn);

/* Fails all transfers but those that the sender is writing just now. */
void smr_transfers_abort(struct smr_conn *conn);

/* Fails those too, once the sender is quiet. */
void smr_transfers_abandon(struct smr_conn *conn);

#endif
