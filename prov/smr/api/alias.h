/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef SMR_API_ALIAS_H
#define SMR_API_ALIAS_H

/* An alias is one more handle on a port, with default flags of its own. */

#include "api/handle.h"

int smr_alias_open(struct smr_handle *handle, const struct fi_alias *attr);

/* Passes on what has changed about a handle. */
void smr_aliases_follow(struct smr_handle *origin);

/* For close: -FI_EBUSY while the handle has aliases. */
int smr_aliases_check_none(struct smr_handle *origin);

#endif
