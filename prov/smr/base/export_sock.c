/* SPDX-License-Identifier: BSD-2-Clause */
#include "base/export_sock.h"

#include <errno.h>
#include <poll.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/user.h"
#include "util/cancel.h"

/* Bounds a request, as all holders may be stopped. */
#define TIMEOUT (10 * SMR_SEC)
#define PAUSE_US 500

void smr_export_sock_tick(struct smr_export_sock *export_sock)
{
	if (export_sock->watch.fd >= 0 && !export_sock->watched)
		export_sock->watched = !smr_service_watch(&export_sock->watch);
}

static void unwatch(struct smr_export_sock *export_sock)
{
	if (export_sock->watched)
		smr_service_unwatch(&export_sock->watch);
	export_sock->watched = false;
}

void smr_export_sock_open(struct smr_export_sock *export_sock,
			  const struct smr_socket_address *address, int fd)
{
	export_sock->address = *address;
	export_sock->watch.fd = fd;
	smr_export_sock_tick(export_sock);
}

void smr_export_sock_close(struct smr_export_sock *export_sock)
{
	unwatch(export_sock);
	smr_socket_unbind(&export_sock->address, export_sock->watch.fd);
	export_sock->watch.fd = -1;
}

void smr_export_sock_close_if_shut(struct smr_export_sock *export_sock)
{
	DEFER_CANCEL();
	struct pollfd state = {.fd = smr_fd_own(export_sock->watch.fd)};

	if (poll(&state, 1, 0) == 1 && state.revents & POLLHUP)
		smr_export_sock_close(export_sock);
}

/* Every holder wakes and one accepts. If that one fails, the client retries. */
static void answer_caller(struct smr_watch *watch)
{
	struct smr_export_sock *export_sock =
		owner_of(watch, struct smr_export_sock, watch);
	int fd = smr_socket_accept(watch->fd);

	if (fd == -EAGAIN || fd == -EINVAL)
		smr_export_sock_close_if_shut(export_sock);
	else if (fd < 0)
		/* Out of descriptors: stop serving until the next tick. */
		unwatch(export_sock);
	else if (smr_socket_identify(fd) >= 0)
		export_sock->hand_over(export_sock, fd);
	smr_fd_close(fd);
}

void smr_export_sock_init(struct smr_export_sock *export_sock,
			  void (*hand_over)(struct smr_export_sock *export_sock,
					    int caller))
{
	*export_sock = (struct smr_export_sock){
		.watch = {.fd = -1, .ready = answer_caller},
		.hand_over = hand_over};
}

static bool pause_before(uint64_t deadline)
{
	smr_sleep_us(PAUSE_US);
	return smr_now() < deadline;
}

/* Retries while the address is bound but not listening, which is brief. */
int smr_export_sock_bind(const struct smr_socket_address *address)
{
	uint64_t deadline = smr_now() + TIMEOUT;

	do {
		int fd = smr_socket_bind(address, SOCK_SEQPACKET);

		if (fd != -EADDRINUSE)
			return fd;
		fd = smr_socket_connect(address, SOCK_SEQPACKET);
		smr_fd_close(fd);
		if (fd != -ECONNREFUSED)
			return fd >= 0 || fd == -EAGAIN ? -EEXIST : fd;
	} while (pause_before(deadline));
	return -ETIMEDOUT;
}

/* -EAGAIN if the holder that accepted has gone, or none has replied yet. */
static int await_answer(int fd, uint64_t deadline, void *answer, size_t len,
			struct smr_fds *fds)
{
	DEFER_CANCEL();
	struct pollfd readable = {.fd = fd, .events = POLLIN};
	ssize_t got = smr_socket_identify(fd);

	if (got < 0)
		return (int) got;
	while (poll(&readable, 1, smr_timeout(deadline)) < 0 && errno == EINTR)
		;
	got = smr_socket_receive(fd, answer, len, fds);
	if (got <= 0)
		return !got || got == -ECONNRESET ? -EAGAIN : (int) got;
	return (size_t) got == len ? 0 : -EPROTO;
}

int smr_export_sock_request(const struct smr_socket_address *address,
			    void *answer, size_t len, struct smr_fds *fds)
{
	uint64_t deadline = smr_now() + TIMEOUT;

	fds->count = 0;
	smr_user_review();
	do {
		int fd = smr_socket_connect(address, SOCK_SEQPACKET);
		int err = fd < 0 ? fd :
				   await_answer(fd, deadline, answer, len, fds);

		smr_fd_close(fd);
		if (err)
			smr_fds_close(fds);
		if (err != -EAGAIN)
			return err == -ECONNREFUSED ? -ENOENT : err;
	} while (pause_before(deadline));
	return -ETIMEDOUT;
}
