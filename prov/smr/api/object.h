/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef SMR_API_OBJECT_H
#define SMR_API_OBJECT_H

/* What all of libfabric's objects have in common. */

#include <rdma/fabric.h>
#include <stdatomic.h>

#include "base/log.h"

static inline void smr_fid_init(struct fid *fid, size_t fclass,
				struct fi_ops *ops, void *context)
{
	fid->fclass = fclass;
	fid->context = context;
	fid->ops = ops;
}

/* For an endpoint's control calls: logs the reason, and gives err back. */
static inline int smr_refuse(int err, const char *reason)
{
	SMR_WARN(EP_CTRL, "%s\n", reason);
	return err;
}

/* Relaxed: the caller's own use keeps the object open. */
static inline void smr_ref_get(atomic_int *refs)
{
	atomic_fetch_add_explicit(refs, 1, memory_order_relaxed);
}

/* Release, for smr_ref_check_idle(): the last use comes before the free. */
static inline void smr_ref_put(atomic_int *refs)
{
	atomic_fetch_sub_explicit(refs, 1, memory_order_release);
}

/* For close: 0, or -FI_EBUSY with a log line that names the kind of object. */
int smr_ref_check_idle(atomic_int *refs, const char *kind);

/* Zeroed memory that shares no cache line with another object. */
void *smr_calloc_lines(size_t size);

/* The strerror call of a queue whose prov_errno is an FI_E* code. */
const char *smr_strerror(int prov_errno, char *buf, size_t len);

#endif
