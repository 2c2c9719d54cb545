/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef SMR_BASE_EXPORT_SOCK_H
#define SMR_BASE_EXPORT_SOCK_H

/*
 * The listening socket of an object that processes share. A client receives the
 * socket itself along with the object, so every holder's service thread serves
 * it, and the kernel frees it when the last holder closes it or dies.
 *
 * Errors are negative errnos, and the caller logs them.
 */

#include "base/service.h"
#include "base/socket.h"

struct smr_export_sock {
	struct smr_watch watch; /* its descriptor is -1 while it is closed */
	struct smr_socket_address address;
	/* Sends the reply to a client, which is known to be our user. */
	void (*hand_over)(struct smr_export_sock *export_sock, int caller);
	bool watched;
};

void smr_export_sock_init(struct smr_export_sock *export_sock,
			  void (*hand_over)(struct smr_export_sock *export_sock,
					    int caller));

/* Binds a new export socket; -EEXIST if the address is taken. */
int smr_export_sock_bind(const struct smr_socket_address *address);

/*
 * Waits for a holder's answer of len bytes; the caller then closes fds. Gives
 * -ENOENT if there is no holder, -EACCES if it is another user, and -ETIMEDOUT
 * if none answers.
 */
int smr_export_sock_request(const struct smr_socket_address *address,
			    void *answer, size_t len, struct smr_fds *fds);

/* The rest is for a client of the service, under the service lock. */

/* Takes over fd. */
void smr_export_sock_open(struct smr_export_sock *export_sock,
			  const struct smr_socket_address *address, int fd);
void smr_export_sock_close(struct smr_export_sock *export_sock);

/* Any holder can end the socket for all the others with shutdown(). */
void smr_export_sock_close_if_shut(struct smr_export_sock *export_sock);

/* Call at every tick: resumes serving after descriptors ran out. */
void smr_export_sock_tick(struct smr_export_sock *export_sock);

#endif
