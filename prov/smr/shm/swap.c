/* SPDX-License-Identifier: BSD-2-Clause */
#include "shm/swap.h"

#include <sys/mman.h>

void smr_swap_end(struct smr_shm_conn *conn)
{
	conn->swap.has_ended = conn->swap.has_own = true;
	while (conn->swap.held)
		madvise(smr_swap_bytes(conn, smr_swap_take(&conn->swap)),
			SMR_SWAP_SIZE, MADV_REMOVE);
}
