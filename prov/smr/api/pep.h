/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef SMR_API_PEP_H
#define SMR_API_PEP_H

/* Passive endpoints, and the connection requests that come to them. */

#include <rdma/fi_endpoint.h>

#include "api/cm_sock.h"

/* What the handle in an info gives to the endpoint that is opened from it. */
struct smr_cm_handover {
	struct smr_addr addr; /* the passive endpoint's */
	int fd; /* the CM socket of a request; -1 if there is none */
	struct smr_cm_msg request;
};

int smr_pep_open(struct fid_fabric *fabric, struct fi_info *info,
		 struct fid_pep **pep, void *context);

/* Consumes a connection request. A stale handle gives -FI_EINVAL. */
int smr_pep_hand_over(const struct fid *handle,
		      struct smr_cm_handover *handover);

/* 0 if this much connection data may be sent; else logs why not. */
int smr_cm_check_data(const void *data, size_t len);

#endif
