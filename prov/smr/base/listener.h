/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The listening socket of an endpoint's name. Binding it claims the name on
 * this machine, and peers connect to it for their first contact.
 */
#ifndef SMR_BASE_LISTENER_H
#define SMR_BASE_LISTENER_H

#include "base/service.h"
#include "base/socket.h"

struct smr_listener {
	struct smr_watch
		watch; /* its descriptor is -1 until a name is claimed */
	struct smr_socket_address address;
	struct smr_name name;
	void *owner; /* for the watch's callback */
};

void smr_listener_init(struct smr_listener *listener,
		       const struct smr_name *name);

/* Takes a name, giving up any taken before. -FI_EADDRINUSE if it is in use. */
int smr_listener_claim(struct smr_listener *listener,
		       const struct smr_name *name);

void smr_listener_close(struct smr_listener *listener);

/* The rest needs the service lock, and a watch that is being served. */

/* Puts back the socket's file under FI_SMR_DIR, if somebody has deleted it. */
void smr_listener_repair(struct smr_listener *listener);

/* Binds a new socket in the watch's place. After a failure, try again later. */
void smr_watch_rebind(struct smr_watch *watch,
		      const struct smr_socket_address *address, int type);

void smr_watch_close(struct smr_watch *watch);

#endif
