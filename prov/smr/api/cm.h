/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef SMR_API_CM_H
#define SMR_API_CM_H

/*
 * Connection management. A connected endpoint is a context whose address table
 * has one entry, and a CM socket by which it learns that entry and hears the
 * end.
 */

#include "api/ep.h"

extern struct fi_ops_cm smr_cm_ops;

/* Makes a new endpoint connection-oriented. The handle is its info's. */
int smr_cm_open(struct smr_ep *ep, const struct fid *handle);

/*
 * The context is destroyed between these two. The CM socket must not be heard
 * after that, and the peer must not see it end while it can still send.
 */
void smr_cm_stop(struct smr_ep *ep);
void smr_cm_close(struct smr_cm *cm);

/* 0 if the endpoint may now FI_TRANSMIT, or FI_RECV; else logs why not. */
int smr_cm_check(struct smr_cm *cm, uint64_t direction);

#endif
