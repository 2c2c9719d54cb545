/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * CUDA IPC: the receiver maps the sender's allocation, and its GPU copies.
 *
 *	sender				receiver
 *	command, with the handle  --->	match; open the handle, or find it open
 *					start the copy
 *					poll its event...
 *					check that the sender is still there
 *	complete		  <---	response
 *
 * A transfer is parked, then copying, then ended. If the destination is not on
 * a GPU, or the handle does not open, it goes from parked to SAR instead.
 *
 * Invariant: no transfer ends, for whatever reason, while its copy runs. So the
 * GPU never touches a buffer that either application has got back.
 */
#ifndef SMR_SHM_METHOD_IPC_H
#define SMR_SHM_METHOD_IPC_H

#include "shm/rndv.h"

/* At the sender: describes a device's payload. False if IPC cannot take it. */
bool smr_ipc_describe(const struct iov_list *payload,
		      struct smr_ipc_source *source);

/* The receiver's half: see struct smr_method_ops. */
void smr_ipc_start(struct smr_rndv_rx *rndv);
bool smr_ipc_advance(struct smr_shm_conn *conn, struct smr_rndv_rx **oldest,
		     unsigned count);

/* Closes the peer's handles that have rested, or all if it has gone. */
void smr_ipc_tidy(struct smr_shm_conn *conn);

#endif
