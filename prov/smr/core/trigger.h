/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Triggered operations. The thread that brings a counter to a threshold only
 * hands them to their context and wakes it; the context's own progress then
 * posts them like any other. Calls on a context need its lock.
 */
#ifndef SMR_CORE_TRIGGER_H
#define SMR_CORE_TRIGGER_H

#include "core/recv.h"

struct smr_threshold {
	struct smr_counter *counter;
	uint64_t value;
};

void smr_counter_init(struct smr_counter *counter);
bool smr_counter_has_triggers(struct smr_counter *counter);

int smr_trigger_send(struct smr_ep_ctx *ctx, struct smr_threshold threshold,
		     const struct smr_request *request);
int smr_trigger_recv(struct smr_ep_ctx *ctx, struct smr_threshold threshold,
		     const struct smr_recv_request *request);

/* Posts what is due, in order. False if nothing could go. */
bool smr_triggers_fire(struct smr_ep_ctx *ctx);

/* After that: whether one was refused for now, and must be tried again. */
bool smr_triggers_are_due(struct smr_ep_ctx *ctx);

/* False if no operation with this context still waits. */
bool smr_trigger_cancel(struct smr_ep_ctx *ctx, void *context);

/* The directions are FI_TRANSMIT, FI_RECV or both. */
void smr_triggers_cancel_all(struct smr_ep_ctx *ctx, uint64_t directions);

#endif
