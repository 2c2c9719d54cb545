/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef SMR_API_FABRIC_H
#define SMR_API_FABRIC_H

#include <rdma/fabric.h>
#include <stdatomic.h>

#include <rdma/fabric.h>

/* The fabric object of fi_fabric(3), and fi_trywait. */

int smr_fabric_open(struct fi_fabric_attr *attr, struct fid_fabric **fabric,
		    void *context);

#endif
