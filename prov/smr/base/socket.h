/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef SMR_BASE_SOCKET_H
#define SMR_BASE_SOCKET_H

/*
 * The Unix sockets by which endpoints find and wake each other: abstract ones,
 * or files under FI_SMR_DIR. Nothing here blocks. Errors are negative errnos.
 */

#include <stdbool.h>
#include <stddef.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "base/name.h"

#define SMR_SOCKET_FDS 3

struct smr_socket_address {
	struct sockaddr_un un;
	socklen_t len;
};

/* Descriptors that travel with a message. */
struct smr_fds {
	int fd[SMR_SOCKET_FDS];
	size_t count;
};

/* Where the endpoint with this name listens. */
void smr_address_of_name(struct smr_socket_address *address,
			 const struct smr_name *name);

/* Where the holders of a shared address vector listen. */
void smr_address_of_vector(struct smr_socket_address *address,
			   const char *name);

/* Where one incarnation of an endpoint is woken. */
void smr_address_of_wake(struct smr_socket_address *address,
			 uint64_t incarnation);

/* Where the holders of a shared buffer listen. */
void smr_address_of_buffer(struct smr_socket_address *address, uint64_t id,
			   const char *name);

/* A SOCK_SEQPACKET socket that listens, or a SOCK_DGRAM one. Logs failure. */
int smr_socket_bind(const struct smr_socket_address *address, int type);

/* The same without logging, for an address that has been bound before. */
int smr_socket_try_bind(const struct smr_socket_address *address, int type);

/* Closes fd, and removes the file if no other descriptor has the socket. */
void smr_socket_unbind(const struct smr_socket_address *address, int fd);

/* Removes what dead endpoints left under FI_SMR_DIR. */
void smr_socket_sweep(void);

/* Whether the address is certainly unbound. An owner does not see the probe. */
bool smr_socket_is_vacant(const struct smr_socket_address *address);

/* Whether an address under FI_SMR_DIR has no file. */
bool smr_socket_is_deleted(const struct smr_socket_address *address);

int smr_socket_connect(const struct smr_socket_address *address, int type);
int smr_socket_accept(int listener);

/* The peer's PID as seen from here, 0 if hidden; -EACCES for another user. */
int smr_socket_identify(int fd);

int smr_socket_send(int fd, const void *data, size_t len,
		    const struct smr_fds *fds);

/*
 * Gives the length, 0 at the end of the stream, or -EMFILE if descriptors were
 * dropped. The caller closes fds in every case.
 */
ssize_t smr_socket_receive(int fd, void *data, size_t len, struct smr_fds *fds);
void smr_fds_close(struct smr_fds *fds);

/* Makes a peer's wake-up socket readable, by sending from our own. */
bool smr_wake_send(int own_fd, uint64_t incarnation);
void smr_wake_drain(int fd);

#endif
