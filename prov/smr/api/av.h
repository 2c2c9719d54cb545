/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef SMR_API_AV_H
#define SMR_API_AV_H

#include "api/member.h"
#include "core/addr_table.h"

/* Address vectors: the calls of fi_av(3), over core/addr_table.h. */

struct smr_av {
	struct fid_av fid;
	struct smr_domain *domain;
	atomic_int refs; /* endpoints bound to it */
	struct smr_addr_table table;
	bool read_only;
	bool ids_set_later; /* opened with FI_AV_USER_ID */
};

int smr_av_open(struct fid_domain *domain, struct fi_av_attr *attr,
		struct fid_av **av, void *context);

#endif
