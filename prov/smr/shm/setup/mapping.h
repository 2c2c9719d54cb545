/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A peer's heap segments, mapped here. A segment is asked for by an address in
 * it, and is believed only while the peer's segment table lists it, so an
 * address that the peer has reused never leads to the old memory.
 *
 * The service thread adds mappings, and puts blank pages in place of those
 * that have ended: that frees their memory while the application sleeps, and
 * cannot make a copy fault. The thread that drives the endpoint unmaps them.
 */
#ifndef SMR_SHM_SETUP_MAPPING_H
#define SMR_SHM_SETUP_MAPPING_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/socket.h"
#include "mem/iov.h"

/* A segment as its owner describes it in a control message. */
struct smr_segment_desc {
	uint64_t base; /* in a request, the address that is wanted */
	uint64_t len;
	uint64_t serial;
	uint32_t slot;
	uint32_t writable;
};

struct smr_mapping {
	struct smr_mapping *_Atomic next;
	struct smr_segment_desc segment;
	char *local;
	unsigned fork_depth;
	bool blank; /* under the service lock */
};

/* Changes under the service lock. */
struct smr_mappings {
	struct smr_mapping *_Atomic first;
	const _Atomic uint64_t *segment_table;
	uint64_t wanted;
	_Atomic uint64_t retry_after; /* set by a failure */
};

/* The live mapping that has this address of the peer, or NULL. */
struct smr_mapping *smr_mappings_find(struct smr_mappings *mappings,
				      uint64_t addr);

/* Before this time, a request for a segment would only fail again. */
uint64_t smr_mappings_retry_after(struct smr_mappings *mappings);

/* How many hold memory, in the whole process. */
size_t smr_mapping_count(void);

/* These need the service lock. */
int smr_mappings_add(struct smr_mappings *mappings,
		     const struct smr_segment_desc *desc,
		     const struct smr_fds *fds);
void smr_mappings_prune(struct smr_mappings *mappings);

/* The peer is NULL if it has gone, which is no cause for a warning. */
void smr_mappings_fail(struct smr_mappings *mappings,
		       const struct smr_name *peer, int err);
void smr_mappings_review(struct smr_mappings *mappings,
			 const _Atomic uint32_t *liveness);
void smr_mappings_destroy(struct smr_mappings *mappings);

#endif
