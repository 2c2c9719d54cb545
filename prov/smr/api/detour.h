/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef SMR_API_DETOUR_H
#define SMR_API_DETOUR_H

/*
 * The way into the port for what a plain RDM endpoint never sees: triggers,
 * connections, datagrams, and handles that serve one direction.
 */

#include "api/handle.h"

ssize_t smr_detour_send(struct smr_handle *handle, struct smr_request *request);
ssize_t smr_detour_recv(struct smr_handle *handle,
			const struct smr_recv_request *request);

/* Gives a connected handle calls that ignore the destination address. */
void smr_detour_pin_calls(struct smr_handle *handle);

#endif
