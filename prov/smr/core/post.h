/* SPDX-License-Identifier: BSD-2-Clause */
/* Posting a receive, and the probes: FI_PEEK, FI_CLAIM and FI_DISCARD. */
#ifndef SMR_CORE_POST_H
#define SMR_CORE_POST_H

#include "core/recv.h"

/* Posts a receive, or with FI_PEEK or FI_CLAIM does what those ask. */
int smr_recv_post(struct smr_ep_ctx *ctx,
		  const struct smr_recv_request *request);

#endif
