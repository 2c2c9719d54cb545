/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The fast path for RMA or an atomic of up to 8 bytes that the target serves.
 * Its commands are the ordinary ones, so either end may take the slow path.
 * Each end publishes first, and does its bookkeeping while the other works.
 */
#ifndef SMR_SHM_RMA_WORD_H
#define SMR_SHM_RMA_WORD_H

#include "shm/conn.h"

struct smr_rma_word {
	uint8_t op; /* SMR_OP_WRITE, SMR_OP_READ or a valid SMR_OP_ATOMIC */
	uint8_t datatype;
	uint8_t atomic_op;
	fi_addr_t peer;
	struct smr_span span;
	const void *operand; /* these three are NULL unless they apply */
	const void *compare;
	void *result;
	void *context;
	uint64_t flags; /* none that asks for a fence, a commit or CQ data */
};

/* Takes the context's lock. False if it has left the access to smr_send(). */
bool smr_rma_word_send(struct smr_ep_ctx *ctx, const struct smr_rma_word *word);

/* Serves and consumes a command. False if it has left that to smr_serve(). */
bool smr_rma_word_serve(struct smr_shm_conn *conn, struct smr_slot *slot);

#endif
