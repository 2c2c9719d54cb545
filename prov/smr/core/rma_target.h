/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The target's side of RMA and atomics, whichever transport brought them:
 * checks of keys and rights, the access itself, and its report. Every call
 * needs the context's pin, and errors are positive.
 */
#ifndef SMR_CORE_RMA_TARGET_H
#define SMR_CORE_RMA_TARGET_H

#include "core/conn.h"

/* An incoming operation. */
struct smr_rma {
	uint8_t op; /* SMR_OP_WRITE, SMR_OP_READ or SMR_OP_ATOMIC */
	uint8_t datatype;
	uint8_t atomic_op;
	bool fetches;
	bool commits; /* it is to be durable before it ends... */
	bool fenced;  /* ...and so is all that came before it */
	bool has_data;
	uint64_t data;
	size_t len;
};

static inline bool smr_rma_modifies(const struct smr_rma *rma)
{
	return rma->op == SMR_OP_ATOMIC ? rma->atomic_op != FI_ATOMIC_READ :
					  rma->op == SMR_OP_WRITE;
}

/* Whether an incoming atomic has a valid datatype, operation and length. */
bool smr_rma_is_sound_atomic(const struct smr_rma *rma);

/* Finds the memory, and checks the keys, ranges and rights. */
int smr_rma_open(struct smr_ep_ctx *ctx, const struct smr_rma *rma,
		 const struct smr_span *spans, unsigned count,
		 struct smr_buf *target);

/*
 * Does an operation whose payload is at hand. That of an atomic has the
 * operands, and then any values to compare. Result gets what is fetched.
 */
int smr_rma_apply(const struct smr_rma *rma, const struct smr_buf *target,
		  const uint8_t *payload, uint8_t *result);

/* Writes the completion, and counts an operation that has succeeded. */
void smr_rma_report(struct smr_conn *conn, const struct smr_rma *rma,
		    const struct smr_buf *target);

/* Counts a write to a region that is still registered. Needs the pin. */
static inline void smr_rma_count_change(const struct smr_key_entry *entry)
{
	/* Acquire, from the binding: the counter itself. */
	smr_counter_count((void *) (uintptr_t) atomic_load_explicit(
				  &entry->counter, memory_order_acquire),
			  0);
}

/* Counts an access that has succeeded. */
static inline void smr_rma_count(struct smr_ep_ctx *ctx, bool fetches)
{
	ctx->usage.served++;
	smr_counter_count(ctx->counters[fetches ? SMR_CNTR_TYPE_REMOTE_READ :
						  SMR_CNTR_TYPE_REMOTE_WRITE],
			  0);
}

#endif
