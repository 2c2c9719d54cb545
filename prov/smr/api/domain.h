/* SPDX-License-Identifier: BSD-2-Clause */
/* fi_domain: the object that opens all others. */
#ifndef SMR_API_DOMAIN_H
#define SMR_API_DOMAIN_H

#include <rdma/fi_domain.h>

int smr_domain_open(struct fid_fabric *fabric, struct fi_info *info,
		    struct fid_domain **domain, void *context);

#endif
