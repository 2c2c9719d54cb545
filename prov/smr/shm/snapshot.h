/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef SMR_SHM_SNAPSHOT_H
#define SMR_SHM_SNAPSHOT_H

/* Progress's half of shm/setup/report.h. */

#include "core/ep_ctx.h"

/* Sends the context's figures and queues to whoever has asked for them. */
void smr_snapshot_give_if_due(struct smr_ep_ctx *ctx);

#endif
