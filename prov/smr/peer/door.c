/* SPDX-License-Identifier: BSD-2-Clause */
#include "peer/door.h"

#include <errno.h>
#include <poll.h>
#include <unistd.h>

#include "base/fd.h"
#include "peer/user.h"
#include "util/cancel.h"

/* The holders may all be stopped, and the calls that wait cannot be resumed. */
#define PATIENCE (10 * SMR_SEC)
#define PAUSE_US 500

void smr_door_tend(struct smr_door *door)
{
	if (door->watch.fd >= 0 && !door->watched)
		door->watched = !smr_service_watch(&door->watch);
}

static void unwatch(struct smr_door *door)
{
	if (door->watched)
		smr_service_unwatch(&door->watch);
	door->watched = false;
}

void smr_door_open(struct smr_door *door,
		   const struct smr_socket_address *address, int fd)
{
	door->address = *address;
	door->watch.fd = fd;
	smr_door_tend(door);
}

void smr_door_close(struct smr_door *door)
{
	unwatch(door);
	smr_socket_unbind(&door->address, door->watch.fd);
	door->watch.fd = -1;
}

void smr_door_close_if_shut(struct smr_door *door)
{
	DEFER_CANCEL();
	struct pollfd state = {.fd = smr_fd_own(door->watch.fd)};

	if (poll(&state, 1, 0) == 1 && state.revents & POLLHUP)
		smr_door_close(door);
}

/* Every holder wakes. A caller that one of them fails calls again. */
static void answer_caller(struct smr_watch *watch)
{
	struct smr_door *door = owner_of(watch, struct smr_door, watch);
	int fd = smr_socket_accept(watch->fd);

	if (fd == -EAGAIN || fd == -EINVAL)
		smr_door_close_if_shut(door);
	else if (fd < 0)
		/* Short of descriptors: leave it to others until the tick. */
		unwatch(door);
	else if (smr_socket_identify(fd) >= 0)
		door->hand_over(door, fd);
	smr_fd_close(fd);
}

void smr_door_init(struct smr_door *door,
		   void (*hand_over)(struct smr_door *door, int caller))
{
	*door = (struct smr_door){.watch = {.fd = -1, .ready = answer_caller},
				  .hand_over = hand_over};
}

static bool pause_before(uint64_t deadline)
{
	smr_sleep_us(PAUSE_US);
	return smr_now() < deadline;
}

/* An address is bound but deaf before listen(), and after shutdown(). */
int smr_door_bind(const struct smr_socket_address *address)
{
	uint64_t deadline = smr_now() + PATIENCE;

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

/* -EAGAIN if the holder that answered has gone since, or none has yet. */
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

int smr_door_call(const struct smr_socket_address *address, void *answer,
		  size_t len, struct smr_fds *fds)
{
	uint64_t deadline = smr_now() + PATIENCE;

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
