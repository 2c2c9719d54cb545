/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef SMR_SHM_SETUP_MAPPING_H
#define SMR_SHM_SETUP_MAPPING_H

/*
 * A peer's heap segments, mapped here. A segment is asked for by an address in
 * it, and is believed only while the peer's segment table lists it, so an
 * address that the peer has reused never leads to the old memory.
 *
 * The service thread adds mappings, and puts blank pages in place of those
 * that have ended: that frees their memory while the application sleeps, and
 * cannot make a copy fault. The thread that drives the endpoint unmaps them.
 */

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/socket.h"
#include "util/iov.h"

struct smr_link;
struct smr_mapping;

/* A segment as its owner describes it, beside its file and the segment table.
 */
struct smr_segment_desc {
	uint64_t base; /* in a request, the address that is wanted */
	uint64_t len;
	uint64_t serial;
	uint32_t slot;
	uint32_t writable;
};

/* Changes under the service lock. */
struct smr_mappings {
	struct smr_mapping *_Atomic first;
	const _Atomic uint64_t *segment_table;
	uint64_t wanted;
	_Atomic uint64_t
		retry_after; /* after a failure, which would only recur */
};

/*
 * Where a range of the peer's heap is here; maps it on first use. -EAGAIN
 * while that is under way.
 */
int smr_mapping_reach(struct smr_link *link, const struct iovec *remote,
		      bool writing, char **local);

/*
 * Like smr_cma_read() and smr_cma_write(), and falls back on them. In_heap is
 * the peer's word that all of remote lies in its heap.
 */
int smr_peer_read(struct smr_link *link, const struct iov_list *local,
		  const struct iov_list *remote, bool in_heap);
int smr_peer_write(struct smr_link *link, const struct iov_list *local,
		   const struct iov_list *remote, bool in_heap);

/*
 * A word is stored just once: its owner may be polling it, and changing it as
 * soon as it has come.
 */
static inline void smr_mapped_copy(void *to, const void *from, size_t len)
{
	if (likely(len == sizeof(uint64_t)))
		__builtin_memcpy(to, from, sizeof(uint64_t));
	else if (len == sizeof(uint32_t))
		__builtin_memcpy(to, from, sizeof(uint32_t));
	else
		copy_cached(to, from, len);
}

/* How many hold memory, in the whole process. */
size_t smr_mapping_count(void);

/* These need the service lock. */
int smr_mappings_add(struct smr_mappings *mappings,
		     const struct smr_segment_desc *desc,
		     const struct smr_fds *fds);
void smr_mappings_fail(struct smr_link *link, int err);
void smr_mappings_review(struct smr_link *link);
void smr_mappings_destroy(struct smr_mappings *mappings);

#endif
