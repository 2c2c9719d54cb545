/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Which transports an endpoint gets, and what the domain asks of all of them.
 */
#ifndef SMR_API_TRANSPORTS_H
#define SMR_API_TRANSPORTS_H

#include "core/ep_ctx.h"

/* Creates the transports of a new ep_ctx. */
int smr_transports_create(struct smr_ep_ctx *ctx);

/* Whether endpoints of this process can reach other machines. */
bool smr_transports_have_carrier(void);

/* Adds the transport to other machines, and makes the context's route. */
int smr_transports_add_network(struct smr_ep_ctx *ctx, struct smr_route *route);

/* Takes that transport, if any, from a context that is not yet open. */
void smr_transports_drop_network(struct smr_ep_ctx *ctx);

/* Tells peers that the domain has registered heap memory for them to map. */
void smr_transports_show_heap(struct smr_keys *keys);

/* Waits until no endpoint of the domain, and no peer, uses a revoked entry. */
void smr_transports_quiesce(struct smr_keys *keys, struct smr_key_entry *entry);

/* How many segments of peers' heaps this process has mapped. */
size_t smr_transports_mapped_segments(void);

#endif
