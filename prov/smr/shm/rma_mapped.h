/* SPDX-License-Identifier: BSD-2-Clause */
/* Direct access to registered memory that lies in a peer's heap. */
#ifndef SMR_SHM_RMA_MAPPED_H
#define SMR_SHM_RMA_MAPPED_H

#include "mem/buf.h"
#include "shm/conn.h"

/*
 * Maps the target. Gives 0 if loads, stores and CPU atomics can serve the
 * request, -FI_EAGAIN while a segment is on its way, -FI_EKEYREJECTED if a
 * registration has just ended, or another error.
 */
int smr_mapped_prepare(struct smr_shm_conn *conn,
		       const struct smr_request *request,
		       const struct smr_buf *target);

/* Gives 0 or a positive error. */
int smr_mapped_atomic(struct smr_shm_conn *conn,
		      const struct smr_request *request,
		      const struct smr_buf *target);

/* Lets later accesses to the first span's registration take the fast path. */
void smr_mapped_remember(struct smr_shm_conn *conn,
			 const struct smr_request *request,
			 const struct smr_buf *target);

#endif
