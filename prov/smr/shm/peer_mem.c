/* SPDX-License-Identifier: BSD-2-Clause */
#include "shm/peer_mem.h"

#include <errno.h>

#include "shm/setup/cma.h"
#include "shm/setup/ctrl.h"

#define ANSWER_WAIT (2 * SMR_MSEC)

/* Looks again under the service lock: the segment may have just come. */
static int fetch(struct smr_link *link, uint64_t addr,
		 struct smr_mapping **mapping)
{
	struct smr_mappings *mappings = &link->mappings;
	int err = -EAGAIN;

	smr_mappings_prune(mappings);
	if (!smr_mappings_find(mappings, addr) && !link->req &&
	    smr_now() >= smr_mappings_retry_after(mappings)) {
		mappings->wanted = addr;
		err = smr_ctrl_segment(link, smr_now() + ANSWER_WAIT);
		if (err)
			smr_mappings_fail(mappings,
					  smr_link_is_gone(link) ?
						  NULL :
						  &link->peer.name,
					  err);
	}
	*mapping = smr_mappings_find(mappings, addr);
	if (*mapping)
		return 0;
	if (smr_now() < smr_mappings_retry_after(mappings))
		return -ENOENT;
	return err || link->req ? -EAGAIN : -ENOENT;
}

int smr_mapping_reach(struct smr_link *link, const struct iovec *remote,
		      bool writing, char **local)
{
	uint64_t addr = (uintptr_t) remote->iov_base, offset;
	struct smr_mapping *mapping = smr_mappings_find(&link->mappings, addr);

	if (unlikely(!mapping)) {
		int err;

		/* Every access would otherwise take the lock, to no end. */
		if (smr_now() < smr_mappings_retry_after(&link->mappings))
			return -ENOENT;
		smr_service_lock();
		err = fetch(link, addr, &mapping);
		smr_service_unlock();
		if (err)
			return err;
	}
	offset = addr - mapping->segment.base;
	if (remote->iov_len > mapping->segment.len - offset ||
	    (writing && !mapping->segment.writable))
		return -EFAULT;
	*local = mapping->local + offset;
	return 0;
}

/* On failure some ranges may have been copied, which is safe to repeat. */
static int copy_mapped(struct smr_link *link, const struct iov_list *local,
		       const struct iov_list *remote, bool writing)
{
	size_t done = 0;

	for (size_t i = 0; i < remote->count; i++) {
		size_t len = remote->iov[i].iov_len;
		char *there;
		int err = smr_mapping_reach(link, &remote->iov[i], writing,
					    &there);

		if (err)
			return err;
		if (writing)
			iov_gather(there, local, done, len, copy_word_once);
		else
			iov_scatter(local, done, there, len, copy_word_once);
		done += len;
	}
	return 0;
}

int smr_peer_read(struct smr_link *link, const struct iov_list *local,
		  const struct iov_list *remote, bool in_heap)
{
	if (in_heap && !copy_mapped(link, local, remote, false))
		return 0;
	return smr_cma_works(link) ? smr_cma_read(link, local, remote) : -EPERM;
}

int smr_peer_write(struct smr_link *link, const struct iov_list *local,
		   const struct iov_list *remote, bool in_heap)
{
	if (in_heap && !copy_mapped(link, local, remote, true))
		return 0;
	return smr_cma_works(link) ? smr_cma_write(link, local, remote) :
				     -EPERM;
}
