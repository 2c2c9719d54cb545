/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef SMR_API_SHARED_CTX_H
#define SMR_API_SHARED_CTX_H

/* Transmit and receive contexts that several endpoints share. */

#include "api/ep.h"

int smr_stx_open(struct fid_domain *domain, struct fi_tx_attr *attr,
		 struct fid_stx **stx, void *context);
int smr_shared_rx_open(struct fid_domain *domain, struct fi_rx_attr *attr,
		       struct fid_ep **shared_rx, void *context);

int smr_stx_bind(struct smr_ep *ep, struct fid *stx);
int smr_shared_rx_bind(struct smr_ep *ep, struct fid *shared_rx);

/* Call when a bound endpoint is enabled, or its bindings change. */
void smr_shared_rx_join(struct smr_ep *ep);

/* Call before the endpoint's ep_ctx is destroyed. */
void smr_shared_rx_leave(struct smr_ep *ep);

/* Drops the endpoint's reference to its receive context. */
void smr_shared_ctx_release(struct smr_ep *ep);

#endif
