/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef SMR_API_CM_H
#define SMR_API_CM_H

/*
 * Connection management (FI_EP_MSG). A connected endpoint is an ep_ctx whose
 * address table has one entry. It learns that entry over a CM socket, which
 * then only signals the end. Data goes through the transport, as with RDM.
 *
 *   client                           server
 *   IDLE                             passive endpoint
 *   fi_connect    --- REQUEST --->   FI_CONNREQ, then fi_endpoint
 *   CONNECTING                       REQUESTED
 *   FI_CONNECTED  <-- ACCEPT -----   fi_accept, FI_CONNECTED
 *   CONNECTED                        CONNECTED
 *   fi_shutdown   --- EOF ------->   FI_SHUTDOWN, ENDED
 *
 * REJECT or EOF in place of ACCEPT gives FI_ECONNREFUSED, and ENDED.
 * Invariant: an endpoint connects once, and sends only while CONNECTED. It gets
 * at most one FI_CONNECTED or error, then at most one FI_SHUTDOWN.
 */

#include "api/ep.h"

extern struct fi_ops_cm smr_cm_ops;

/* Makes a new endpoint connection-oriented. The handle is info->handle. */
int smr_cm_open(struct smr_ep *ep, const struct fid *handle);

/*
 * Destroy the ep_ctx between these two calls: no CM callback may run after it
 * is gone, and the peer must not see EOF while it can still send.
 */
void smr_cm_stop(struct smr_ep *ep);
void smr_cm_close(struct smr_cm *cm);

/* 0 if the endpoint may now FI_TRANSMIT, or FI_RECV; else logs why not. */
int smr_cm_check(struct smr_cm *cm, uint64_t direction);

#endif
