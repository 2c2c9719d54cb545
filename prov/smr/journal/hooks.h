/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Attaches the journal to a context, through the three hooks of its struct
 * smr_journal.
 */
#ifndef SMR_JOURNAL_HOOKS_H
#define SMR_JOURNAL_HOOKS_H

#include "core/ep_ctx.h"

/* Opens a context, and its journal if the settings or a position ask for one.
 */
int smr_journal_open_ctx(struct smr_ep_ctx *ctx);

/* Follows the destruction of the context. */
void smr_journal_close(struct smr_ep_ctx *ctx);

#endif
