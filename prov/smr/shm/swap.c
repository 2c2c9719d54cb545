/* SPDX-License-Identifier: BSD-2-Clause */
#include "shm/swap.h"

#include <sys/mman.h>

void smr_swap_end(struct smr_shm_conn *conn)
{
	conn->swap.has_ended = conn->swap.has_own = true;
	/* After a close, the peer may have given its channel to another. */
	while (conn->swap.held && !conn->base.is_closed)
		madvise(smr_swap_bytes(conn, smr_swap_take(&conn->swap)),
			SMR_SWAP_SIZE, MADV_REMOVE);
}
