/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef SMR_SHM_RMA_TARGET_H
#define SMR_SHM_RMA_TARGET_H

/* The target's side of RMA and atomics. */

#include "shm/command.h"

/* Gives -FI_ENOMEM, having done nothing, if the command must be tried again. */
int smr_serve(struct smr_conn *conn, const struct smr_command *command);

/* Counts a change to a region whose registration stands. Needs the pin. */
static inline void smr_serve_count_change(const struct smr_key_entry *entry)
{
	/* Acquire, from the binding: the counter itself. */
	smr_counter_count((void *) (uintptr_t) atomic_load_explicit(
				  &entry->counter, memory_order_acquire),
			  0);
}

/* Counts an access that has succeeded. */
static inline void smr_serve_count(struct smr_ep_ctx *ctx, bool fetches)
{
	ctx->usage.served++;
	smr_counter_count(ctx->counters[fetches ? SMR_CNTR_TYPE_REMOTE_READ :
						  SMR_CNTR_TYPE_REMOTE_WRITE],
			  0);
}

#endif
