/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef SMR_API_ALIAS_H
#define SMR_API_ALIAS_H

/* fi_ep_alias: a second ep_fid on an ep_ctx, with its own default flags. */

#include "api/ep_fid.h"

/* Answers FI_GETOPSFLAG, FI_SETOPSFLAG and FI_ALIAS. */
int smr_ep_fid_control(struct smr_ep_fid *ep_fid, int command, void *arg);

/* Copies an ep_fid's changed bindings and state to its aliases. */
void smr_aliases_follow(struct smr_ep_fid *origin);

/* For close: -FI_EBUSY while the ep_fid has aliases. */
int smr_aliases_check_none(struct smr_ep_fid *origin);

#endif
