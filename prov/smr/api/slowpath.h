/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef SMR_API_SLOWPATH_H
#define SMR_API_SLOWPATH_H

/*
 * The way into the context for what a plain RDM endpoint never sees: triggers,
 * connections, datagrams, and ep_fids that serve one direction.
 */

#include "api/ep_fid.h"

ssize_t smr_slowpath_send(struct smr_ep_fid *ep_fid,
			  struct smr_request *request);
ssize_t smr_slowpath_recv(struct smr_ep_fid *ep_fid,
			  const struct smr_recv_request *request);

/* Gives a connected ep_fid calls that ignore the destination address. */
void smr_slowpath_pin_calls(struct smr_ep_fid *ep_fid);

#endif
