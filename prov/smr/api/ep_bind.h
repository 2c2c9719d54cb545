/* SPDX-License-Identifier: BSD-2-Clause */
/* What an endpoint is bound to, and fi_enable, which puts that to use. */
#ifndef SMR_API_EP_BIND_H
#define SMR_API_EP_BIND_H

#include "api/ep.h"

int smr_ep_bind(struct fid *fid, struct fid *other, uint64_t flags);

/* For the endpoint's own ep_fid, or a context's. */
int smr_ep_enable(struct smr_ep_fid *ep_fid);

void smr_ep_release_bindings(struct smr_ep *ep);

/* Ends FI_TRANSMIT or FI_RECV, and lets go of its queue and counters. */
void smr_ep_close_direction(struct smr_ep *ep, uint64_t direction);

/* Takes the context off the queues and counters that drive it. */
void smr_ep_detach(struct smr_ep *ep);

#endif
