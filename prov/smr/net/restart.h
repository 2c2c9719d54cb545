/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Takes a buffer back from a carrier that will not cancel it, as tcp will not
 * when a peer falls silent in the middle of a piece. Only closing the carrier's
 * endpoint frees such a buffer. That also loses what is under way to and from
 * live peers, so their links are drained first.
 *
 *	restarts			any live peer
 *	epoch 1: HELLO		--->	sends nothing more, but HELLO
 *				<---	HELLO: its counts of sent and received
 *	...until the counts of both sides agree, on every link
 *	reopens at its old address
 *	epoch 2: HELLO		--->	sends again
 *	sends again		<---	HELLO
 *
 * An odd epoch means that an endpoint is draining. Every HELLO has the whole
 * state of its sender, so any may be lost, and both sides may restart at once.
 */
#ifndef SMR_NET_RESTART_H
#define SMR_NET_RESTART_H

#include "net/link.h"

/* Does nothing while the last restart is still giving buffers back. */
void smr_net_restart_request(struct smr_net_links *links);

/* Takes the next step of a requested restart. Called at every tick. */
void smr_net_restart_advance(struct smr_net_links *links);

/* Withdraws the request, and lets the links go on. */
void smr_net_restart_abandon(struct smr_net_links *links);

#endif
