/* SPDX-License-Identifier: BSD-2-Clause */
#include "api/mr_backing.h"

#include <rdma/fi_errno.h>

#include "base/log.h"
#include "mem/heap/durable.h"
#include "mem/keys.h"

void smr_backing_release(struct smr_backing *backing)
{
	for (size_t i = 0; i < SMR_IOV_LIMIT; i++) {
		smr_segment_release(backing->segments[i]);
		backing->segments[i] = NULL;
	}
}

static int require_durable(struct smr_backing *backing,
			   const struct iov_list *list)
{
	enum smr_durability durability = smr_durability_of(list);

	if (durability == SMR_VOLATILE) {
		SMR_WARN(MR, "this memory cannot be made durable; FI_RMA_PMEM "
			     "needs a writable MAP_SHARED mapping of a file on "
			     "storage, and /proc to see that it is one\n");
		return -FI_EINVAL;
	}
	backing->rights = SMR_RIGHT_COMMIT;
	backing->traits =
		durability == SMR_DURABLE_BY_CACHE ? SMR_TRAIT_SYNC : 0;
	return 0;
}

int smr_backing_hold(struct smr_backing *backing, const struct iov_list *list,
		     uint64_t access, uint64_t flags)
{
	uint64_t segment_flags = 0;
	size_t in_heap = 0;
	int err;

	*backing = (struct smr_backing){0};
	err = flags & FI_RMA_PMEM ? require_durable(backing, list) : 0;
	if (err)
		return err;
	for (size_t i = 0; i < list->count; i++) {
		const struct iovec *piece = &list->iov[i];

		backing->segments[i] =
			smr_segment_hold(piece->iov_base, piece->iov_len);
		if (!backing->segments[i])
			continue;
		in_heap += piece->iov_len;
		segment_flags |= backing->segments[i]->flags;
	}
	if (segment_flags & FI_SMR_READ_ONLY && access & FI_REMOTE_WRITE) {
		SMR_WARN(MR, "the buffer was imported read-only; register it "
			     "without FI_REMOTE_WRITE\n");
		smr_backing_release(backing);
		return -FI_EACCES;
	}
	if (in_heap && in_heap == list->len)
		backing->traits |= SMR_TRAIT_HEAP;
	return 0;
}
