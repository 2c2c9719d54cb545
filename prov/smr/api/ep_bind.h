/* SPDX-License-Identifier: BSD-2-Clause */
/* fi_ep_bind and fi_enable. */
#ifndef SMR_API_EP_BIND_H
#define SMR_API_EP_BIND_H

#include "api/ep.h"

int smr_ep_bind(struct fid *fid, struct fid *other, uint64_t flags);

/* For an endpoint, or a context of a scalable one. */
int smr_ep_enable(struct smr_ep_fid *ep_fid);

void smr_ep_release_bindings(struct smr_ep *ep);

/* Closes FI_TRANSMIT or FI_RECV, and releases its queue and counters. */
void smr_ep_close_direction(struct smr_ep *ep, uint64_t direction);

/* Removes the ep_ctx from the queues and counters that progress it. */
void smr_ep_detach(struct smr_ep *ep);

#endif
