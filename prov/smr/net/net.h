/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The transport to peers on other machines. It opens a network provider, the
 * carrier, and uses it only to move bytes. Matching stays with the core.
 *
 *	choice		which provider is the carrier
 *	carrier		calls on that provider
 *	tcp_listener	what tcp forgets to close
 *	packet		what is sent, and how it is checked
 *	link, links	order, flow control and signs of life
 *	restart		takes buffers back from a lost peer
 *	pieces		long payloads
 *	send, op	our operations
 *	message, rma_target	the peer's operations
 *	conn_mgr	connections, as the core sees them
 */
#ifndef SMR_NET_NET_H
#define SMR_NET_NET_H

#include "core/ep_ctx.h"

/* Opens the carrier, and makes the route by which peers reach the context. */
int smr_net_create(struct smr_ep_ctx *ctx, struct fi_info *carrier,
		   struct smr_route *route, struct smr_transport **transport);

#endif
