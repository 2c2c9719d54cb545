/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef SMR_SHM_MR_CACHE_H
#define SMR_SHM_MR_CACHE_H

/*
 * The fast path for RMA and atomics on a peer's heap: one piece, within the
 * registration that the connection used last. These calls are true if they have
 * done the operation and reported it. Otherwise they have done nothing, and
 * the ordinary path finds out what is wrong, if anything.
 */

#include "api/ep_fid.h"

static ALWAYS_INLINE bool smr_has_mr_cache(struct fid_ep *ep)
{
	struct smr_ep_fid *ep_fid = smr_ep_fid_of(ep);

	/* Relaxed: see smr_mapped_remember(). */
	return unlikely(atomic_load_explicit(&ep_fid->ctx->has_mr_cache,
					     memory_order_relaxed)) &&
	       !(ep_fid->slowpaths & FI_TRANSMIT);
}

bool smr_mr_cache_write(struct fid_ep *ep, const struct fi_msg_rma *msg,
			uint64_t flags);
bool smr_mr_cache_read(struct fid_ep *ep, const struct fi_msg_rma *msg,
		       uint64_t flags);

/* The operation is valid. Compare and result are one piece each, or NULL. */
bool smr_mr_cache_atomic(struct fid_ep *ep, const struct fi_msg_atomic *msg,
			 const struct fi_ioc *compare,
			 const struct fi_ioc *result, uint64_t flags);

/* A fetching sum of one 64-bit integer, which is what most atomics are. */
struct smr_fetch_add {
	fi_addr_t peer;
	uint64_t addr;
	uint64_t key;
	const void *operand;
	void *result;
	void *context;
};

bool smr_mr_cache_fetch_add(struct fid_ep *ep, const struct smr_fetch_add *call,
			    uint64_t flags);

#endif
