/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef SMR_API_MR_BACKING_H
#define SMR_API_MR_BACKING_H

/* What kind of memory is behind a region, and so what peers can do with it. */

#include "base/limits.h"
#include "mem/heap/segment.h"

struct smr_backing {
	/* Held, so that a peer's mapping is valid for as long as the key is. */
	struct smr_segment *segments[SMR_IOV_LIMIT];
	unsigned traits; /* enum smr_trait */
	unsigned rights; /* beyond those of the access flags */
};

/* Classifies and holds the memory of a registration. Logs a failure. */
int smr_backing_hold(struct smr_backing *backing, const struct iov_list *list,
		     uint64_t access, uint64_t flags);
void smr_backing_release(struct smr_backing *backing);

#endif
