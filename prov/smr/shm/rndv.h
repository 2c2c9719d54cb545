/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Rendezvous: the receiver's state for one transfer of a long payload, of a
 * message or an RMA write. The sender's state is its struct smr_op.
 *
 *	sender                           receiver
 *	command: method, vector ------>  parked, until it has a
 *	                                 destination; then active
 *	        <== method/ moves it ==>
 *	completion <-- response -------  finished: done() runs
 *
 * The sender proposes a method, but the receiver decides: it falls back to SAR
 * when CMA is refused, and to CMA when the sender stops pushing.
 *
 * Invariant: the send ends only with our response, so its buffer is valid for
 * as long as its link is open.
 */
#ifndef SMR_SHM_RNDV_H
#define SMR_SHM_RNDV_H

#include "mem/buf.h"
#include "mem/hmem/stage.h"
#include "shm/command.h"

struct smr_rndv_rx {
	struct dlist entry;
	struct hash_node by_id;
	struct smr_shm_conn *conn;
	/* Runs once, with 0 or a positive error, and may free the transfer. */
	void (*done)(struct smr_rndv_rx *rndv, int err);
	union smr_remote remote;
	struct smr_buf dest;
	struct smr_stage *stage;	 /* if dest is on a GPU */
	struct smr_gpu_batch batch;	 /* of CUDA IPC, which reads... */
	struct smr_ipc_mapping *mapping; /* ...this, or our own process */
	size_t front;			 /* the bytes from here... */
	size_t back;	 /* ...to here are yet to be moved or offered */
	uint64_t number; /* of a message: how many came before it */
	uint64_t started;
	unsigned chunks;
	int error;
	uint32_t id;
	uint8_t method;
	uint8_t eager;
	bool is_message;
	bool active;
	bool by_segments; /* as the method's table row says */
	bool asked;	  /* the sender knows which segments to push */
	bool cma_failed;
	bool from_device; /* which CMA cannot read */
	bool into_heap;	  /* dest is in our heap */
	bool commits;	  /* is to be durable before it ends */
};

/* Parks a transfer for a command whose sender awaits a response. */
void smr_rndv_rx_init(struct smr_rndv_rx *rndv, struct smr_shm_conn *conn,
		      const struct smr_command *command);

/* Ends a transfer that has failed or arrived, unless a chunk is still out. */
bool smr_rndv_rx_settle(struct smr_rndv_rx *rndv);

/* Starts over by SAR, after a single copy has failed. */
void smr_rndv_rx_fall_back(struct smr_rndv_rx *rndv);

/* The same, but not counted as a failure. */
void smr_rndv_rx_use_sar(struct smr_rndv_rx *rndv);

/* Copies bytes that have come to their place. A failure is left in error. */
void smr_rndv_rx_write(struct smr_rndv_rx *rndv, size_t offset,
		       const void *from, size_t len);

/* Waits for any copy by CUDA IPC. False if that failed. */
bool smr_rndv_rx_await_gpu(struct smr_rndv_rx *rndv);

/* Ends a parked transfer without moving anything. */
void smr_rndv_rx_decline(struct smr_rndv_rx *rndv, int err);

/* Takes a transfer that has its destination off the parked ones. */
void smr_rndv_rx_activate(struct smr_rndv_rx *rndv);

/* The active transfer of the sender's operation, or NULL. */
struct smr_rndv_rx *smr_rndv_rx_find(struct smr_shm_conn *conn, uint32_t id);

#endif
