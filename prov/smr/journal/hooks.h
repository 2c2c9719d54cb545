/* SPDX-License-Identifier: BSD-2-Clause */
/* Attaches the journal to an ep_ctx, by the hooks in struct smr_journal. */
#ifndef SMR_JOURNAL_HOOKS_H
#define SMR_JOURNAL_HOOKS_H

#include "core/ep_ctx.h"

/* Opens an ep_ctx, and its journal if the settings or a position need one. */
int smr_journal_open_ctx(struct smr_ep_ctx *ctx);

/* Call after the ep_ctx has been destroyed. */
void smr_journal_close(struct smr_ep_ctx *ctx);

#endif
