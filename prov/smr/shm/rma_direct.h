/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Direct RMA: the initiator copies by itself, by CMA or through a mapping of
 * the target's heap, while the target may be asleep. It reads the target's key
 * table, and follows the protocol in wire/access.h. If the target counts the
 * access, or there is CQ data, an SMR_OP_RMA_NOTIFY command follows.
 */
#ifndef SMR_SHM_RMA_DIRECT_H
#define SMR_SHM_RMA_DIRECT_H

#include "shm/conn.h"

#define SMR_DIRECT_DECLINED 1

/* Whether even a short access may go direct, through the peer's heap. */
static inline bool smr_direct_may_map(const struct smr_shm_conn *conn)
{
	/* Relaxed: see show_heap(). */
	return unlikely(atomic_load_explicit(&conn->link.out.header->has_heap,
					     memory_order_relaxed));
}

/*
 * Gives 0 once the operation has ended and been reported, a negative error if
 * it has not begun, or SMR_DIRECT_DECLINED if it must go through the queue.
 */
int smr_direct_access(struct smr_shm_conn *conn,
		      const struct smr_request *request);

#endif
