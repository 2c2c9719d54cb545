/* SPDX-License-Identifier: BSD-2-Clause */
/* How an endpoint context opens and closes, and what it does at each tick. */
#ifndef SMR_CORE_LIFECYCLE_H
#define SMR_CORE_LIFECYCLE_H

#include "core/ep_ctx.h"

/* The caller then sets the config, bindings, keys and transports. */
int smr_ep_ctx_init(struct smr_ep_ctx *ctx, const struct smr_name *name,
		    size_t rx_size, bool locking);

int smr_ep_ctx_open(struct smr_ep_ctx *ctx);

/* Call after the queues or counters of an open context change. */
void smr_ep_ctx_update_bindings(struct smr_ep_ctx *ctx);

/*
 * Takes away the queue and counters of FI_TRANSMIT or FI_RECV, and drops the
 * operations of that direction. If a peer is working on one of those, the
 * other direction's transfers fail too. smr_ep_ctx_await_writers() must
 * follow.
 */
void smr_ep_ctx_close_direction(struct smr_ep_ctx *ctx, uint64_t direction);

/*
 * Drops all operations silently, but fails a shared srx's receives that it
 * was filling. No peer touches their buffers afterwards.
 */
void smr_ep_ctx_destroy(struct smr_ep_ctx *ctx);

/* Ends all connections of a context that stays open. */
void smr_ep_ctx_disconnect_all(struct smr_ep_ctx *ctx);

/* Without the lock: waits until no former peer can write our buffers. */
void smr_ep_ctx_await_writers(struct smr_ep_ctx *ctx);

/* In a forked child: makes every call on the parent's context fail. */
void smr_ep_ctx_disown(struct smr_ep_ctx *ctx);

/* The periodic look at absent peers, stalls and the allowance. */
void smr_ep_ctx_tick(struct smr_ep_ctx *ctx);

/* Whether something waits that only a tick will move on. */
bool smr_ep_ctx_needs_ticks(struct smr_ep_ctx *ctx);

#endif
