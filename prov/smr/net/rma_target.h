/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Serves the RMA and atomics of remote peers. The processor does them, as it
 * does for local peers, so atomics from both kinds of peer can share a word.
 */
#ifndef SMR_NET_RMA_TARGET_H
#define SMR_NET_RMA_TARGET_H

#include "net/conn.h"

/* Fails only without memory, and has then done nothing. */
int smr_net_serve(struct smr_net_conn *conn, const struct smr_packet *packet);

#endif
