/* SPDX-License-Identifier: BSD-2-Clause */
/* The shared-memory transport, as the core sees it. */
#ifndef SMR_SHM_SHM_H
#define SMR_SHM_SHM_H

#include "core/ep_ctx.h"

/* NULL without memory. */
struct smr_transport *smr_shm_create(struct smr_ep_ctx *ctx);

#endif
