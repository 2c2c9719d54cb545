/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef SMR_API_SEP_H
#define SMR_API_SEP_H

#include <rdma/fi_endpoint.h>

/* Scalable endpoints: fi_scalable_ep and its contexts. */

int smr_sep_open(struct fid_domain *domain, struct fi_info *info,
		 struct fid_ep **sep, void *context);

#endif
