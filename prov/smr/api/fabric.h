/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef SMR_API_FABRIC_H
#define SMR_API_FABRIC_H

#include <rdma/fabric.h>
#include <stdatomic.h>

#include "api/instances.h"

struct smr_fabric {
	struct fid_fabric fid;
	atomic_int refs; /* open domains and event queues */
	struct smr_instance instance;
};

int smr_fabric_open(struct fi_fabric_attr *attr, struct fid_fabric **fabric,
		    void *context);

#endif
