/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef SMR_API_ATOMIC_H
#define SMR_API_ATOMIC_H

#include <rdma/fi_atomic.h>

/* The calls of fi_atomic(3). */

int smr_query_atomic(struct fid_domain *domain, enum fi_datatype datatype,
		     enum fi_op op, struct fi_atomic_attr *attr,
		     uint64_t flags);

#endif
