/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef SMR_SHM_RMA_DIRECT_H
#define SMR_SHM_RMA_DIRECT_H

/* RMA that the initiator does by itself, while the target may be asleep. */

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
