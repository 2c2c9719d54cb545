/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef SMR_BASE_EXPORT_SOCK_H
#define SMR_BASE_EXPORT_SOCK_H

/*
 * The listening socket of something that processes share. A caller is handed
 * the socket along with the thing. So every holder's service thread answers on
 * it, and the kernel frees it when the last holder has gone, however it went.
 *
 * Errors are negative errnos, and the caller logs them.
 */

#include "base/service.h"
#include "base/socket.h"

struct smr_export_sock {
	struct smr_watch watch; /* its descriptor is -1 while it is closed */
	struct smr_socket_address address;
	/* Sends the answer to a caller of this user. */
	void (*hand_over)(struct smr_export_sock *export_sock, int caller);
	bool watched;
};

void smr_export_sock_init(struct smr_export_sock *export_sock,
			  void (*hand_over)(struct smr_export_sock *export_sock,
					    int caller));

/* A new socket for a export socket; -EEXIST if somebody holds one at the
 * address. */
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

/* Anybody who has the socket can end it for all holders, by shutdown(). */
void smr_export_sock_close_if_shut(struct smr_export_sock *export_sock);

/* For every tick: answers again after a shortage. */
void smr_export_sock_tick(struct smr_export_sock *export_sock);

#endif
