/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The fast path for RMA and atomics on a peer's heap: one buffer, within the
 * registration that the connection used last. These calls are true if they have
 * done the operation and reported it. Otherwise they have done nothing, and the
 * ordinary path finds out what is wrong, if anything.
 */
#ifndef SMR_SHM_MR_CACHE_H
#define SMR_SHM_MR_CACHE_H

#include "shm/conn.h"
#include <rdma/fi_atomic.h>
#include <rdma/fi_rma.h>

bool smr_mr_cache_write(struct smr_ep_ctx *ctx, const struct fi_msg_rma *msg,
			uint64_t flags);
bool smr_mr_cache_read(struct smr_ep_ctx *ctx, const struct fi_msg_rma *msg,
		       uint64_t flags);

/* The operation is valid. Compare and result are one buffer each, or NULL. */
bool smr_mr_cache_atomic(struct smr_ep_ctx *ctx,
			 const struct fi_msg_atomic *msg,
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

bool smr_mr_cache_fetch_add(struct smr_ep_ctx *ctx,
			    const struct smr_fetch_add *call, uint64_t flags);

#endif
