/* SPDX-License-Identifier: BSD-2-Clause */
/* fi_endpoint and fi_close. */
#ifndef SMR_API_EP_OPEN_H
#define SMR_API_EP_OPEN_H

#include "api/ep.h"

int smr_ep_open(struct fid_domain *domain, struct fi_info *info,
		struct fid_ep **ep, void *context);

/* An endpoint with a generated name, whatever addresses the info has. */
int smr_ep_create(struct fid_domain *domain, const struct fi_info *info,
		  struct smr_ep **ep);

#endif
