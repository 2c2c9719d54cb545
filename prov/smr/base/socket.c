/* SPDX-License-Identifier: BSD-2-Clause */
#include "base/socket.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/log.h"
#include "base/settings.h"
#include "base/user.h"
#include "util/cancel.h"
#include "util/compiler.h"

#define FILE_PREFIX "smr-"
#define FILE_NAME_LEN (sizeof(FILE_PREFIX) - 1 + 1 + 16)
#define DIR_LOCK_TRIES 200
#define DIR_LOCK_PAUSE_US 1000
#define WAKE_DRAIN_MAX 1024

union control {
	struct cmsghdr header;
	char space[CMSG_SPACE(SMR_SOCKET_FDS * sizeof(int))];
};

static int open_socket(int type)
{
	return SMR_FD_OPEN(
		socket(AF_UNIX, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
}

static void place_in_dir(struct smr_socket_address *address, const char *file)
{
	address->un.sun_family = AF_UNIX;
	snprintf(address->un.sun_path, sizeof(address->un.sun_path), "%s/%.*s",
		 smr_settings.dir, (int) FILE_NAME_LEN, file);
	address->len = sizeof(address->un);
}

static void place(struct smr_socket_address *address, char kind, uint64_t id,
		  const char *label)
{
	char *abstract = address->un.sun_path + 1, file[FILE_NAME_LEN + 1];
	int len;

	*address = (struct smr_socket_address){.un.sun_family = AF_UNIX};
	snprintf(file, sizeof(file), FILE_PREFIX "%c%016" PRIx64, kind, id);
	if (smr_settings.dir) {
		place_in_dir(address, file);
		return;
	}
	len = snprintf(abstract, sizeof(address->un.sun_path) - 1, "%s%.*s",
		       file, SMR_NAME_SIZE, label);
	address->len = offsetof(struct sockaddr_un, sun_path) + 1 + len;
}

/* A chosen name is per user; a generated one is unique anyway. */
void smr_address_of_name(struct smr_socket_address *address,
			 const struct smr_name *name)
{
	uint64_t id = smr_name_hash(name);

	if (!smr_name_is_generated(name))
		id += smr_user_outer_id();
	place(address, 'e', id, name->text);
}

void smr_address_of_vector(struct smr_socket_address *address, const char *name)
{
	place(address, 'v', smr_text_hash(name) + smr_user_outer_id(), "");
}

void smr_address_of_wake(struct smr_socket_address *address,
			 uint64_t incarnation)
{
	place(address, 'a', incarnation, "");
}

void smr_address_of_buffer(struct smr_socket_address *address, uint64_t id,
			   const char *name)
{
	place(address, 'b', id, name);
}

int smr_socket_connect(const struct smr_socket_address *address, int type)
{
	DEFER_CANCEL();
	int err, fd = open_socket(type);

	if (fd < 0)
		return fd;
	if (!connect(fd, (const struct sockaddr *) &address->un, address->len))
		return fd;
	err = -errno;
	smr_fd_close(fd);
	return err == -ENOENT ? -ECONNREFUSED : err;
}

bool smr_socket_is_deleted(const struct smr_socket_address *address)
{
	return access(address->un.sun_path, F_OK) && errno == ENOENT;
}

int smr_socket_accept(int listener)
{
	return SMR_FD_OPEN(accept4(smr_fd_own(listener), NULL, NULL,
				   SOCK_NONBLOCK | SOCK_CLOEXEC));
}

/* A listener's file answers a datagram socket with EPROTOTYPE. */
bool smr_socket_is_vacant(const struct smr_socket_address *address)
{
	int fd = smr_socket_connect(address, SOCK_DGRAM);

	smr_fd_close(fd);
	return fd == -ECONNREFUSED;
}

/*
 * Keeps us from removing a file that was bound again after we found it stale.
 * The wait is bounded, since the holder may be stopped.
 */
static int lock_dir(void)
{
	int fd = SMR_FD_OPEN(
		open(smr_settings.dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC));

	for (int tries = 0; fd >= 0 && tries < DIR_LOCK_TRIES; tries++) {
		if (!flock(fd, LOCK_EX | LOCK_NB) || errno != EWOULDBLOCK)
			break;
		smr_sleep_us(DIR_LOCK_PAUSE_US);
	}
	return fd;
}

static void remove_if_stale(const struct smr_socket_address *address)
{
	int dir;

	if (!smr_socket_is_vacant(address))
		return;
	dir = lock_dir();
	if (smr_socket_is_vacant(address))
		unlink(address->un.sun_path);
	smr_fd_close(dir);
}

void smr_socket_sweep(void)
{
	DIR *dir = smr_settings.dir ? opendir(smr_settings.dir) : NULL;
	struct smr_socket_address address;
	const struct dirent *file;

	if (!dir)
		return;
	while ((file = readdir(dir))) {
		if (file->d_type != DT_SOCK ||
		    strlen(file->d_name) != FILE_NAME_LEN ||
		    strncmp(file->d_name, FILE_PREFIX, strlen(FILE_PREFIX)) !=
			    0)
			continue;
		place_in_dir(&address, file->d_name);
		remove_if_stale(&address);
	}
	closedir(dir);
}

static int bind_to(int fd, const struct smr_socket_address *address)
{
	return bind(fd, (const struct sockaddr *) &address->un, address->len) ?
		       -errno :
		       0;
}

static int bind_file(int fd, const struct smr_socket_address *address)
{
	int dir = lock_dir(), err = bind_to(fd, address);

	if (err == -EADDRINUSE && smr_socket_is_vacant(address) &&
	    !unlink(address->un.sun_path))
		err = bind_to(fd, address);
	smr_fd_close(dir);
	return err;
}

int smr_socket_try_bind(const struct smr_socket_address *address, int type)
{
	int err, fd = open_socket(type);

	if (fd < 0)
		return fd;
	err = smr_settings.dir ? bind_file(fd, address) : bind_to(fd, address);
	if (!err && type == SOCK_SEQPACKET && listen(fd, SOMAXCONN))
		err = -errno;
	if (err)
		smr_socket_unbind(address, fd);
	return err ? err : fd;
}

int smr_socket_bind(const struct smr_socket_address *address, int type)
{
	size_t room = sizeof(address->un.sun_path) - FILE_NAME_LEN - 2;
	int fd;

	if (smr_settings.dir && strlen(smr_settings.dir) > room) {
		SMR_WARN(EP_CTRL,
			 "FI_SMR_DIR is too long for a socket's path; choose "
			 "one of at most %zu characters\n",
			 room);
		return -EINVAL;
	}
	if (type == SOCK_SEQPACKET)
		smr_user_review();
	fd = smr_socket_try_bind(address, type);
	if (fd < 0 && smr_settings.dir && fd != -EADDRINUSE && fd != -EMFILE)
		SMR_WARN(EP_CTRL,
			 "cannot make a socket under FI_SMR_DIR: %s; it must "
			 "be a directory that this user can write\n",
			 smr_explain(fd));
	return fd;
}

/* If our file was deleted, the one there now may be another endpoint's. */
void smr_socket_unbind(const struct smr_socket_address *address, int fd)
{
	smr_fd_close(fd);
	if (fd >= 0 && address->un.sun_path[0])
		remove_if_stale(address);
}

int smr_socket_identify(int fd)
{
	struct ucred peer;
	socklen_t len = sizeof(peer);

	if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &len))
		return -errno;
	return smr_user_is_self(peer.uid) ? peer.pid : -EACCES;
}

/* Temporary: it clears as peers read their sockets, unless they are stopped. */
static int too_many_in_flight(void)
{
	static atomic_flag has_warned = ATOMIC_FLAG_INIT;

	/* Relaxed: the flag publishes no data. */
	if (!atomic_flag_test_and_set_explicit(&has_warned,
					       memory_order_relaxed))
		SMR_WARN(EP_CTRL,
			 "first contact waits, as this user has too many "
			 "descriptors in flight; if that lasts, raise "
			 "RLIMIT_NOFILE (ulimit -n)\n");
	return -EAGAIN;
}

int smr_socket_send(int fd, const void *data, size_t len,
		    const struct smr_fds *fds)
{
	DEFER_CANCEL();
	struct iovec iov = {(void *) data, len};
	struct msghdr message = {.msg_iov = &iov, .msg_iovlen = 1};
	size_t bytes = fds->count * sizeof(int);
	union control control;

	for (size_t i = 0; i < fds->count; i++)
		if (smr_fd_own(fds->fd[i]) < 0)
			return -EBADF;
	if (bytes) {
		memset(&control, 0, sizeof(control));
		control.header.cmsg_level = SOL_SOCKET;
		control.header.cmsg_type = SCM_RIGHTS;
		control.header.cmsg_len = CMSG_LEN(bytes);
		memcpy(CMSG_DATA(&control.header), fds->fd, bytes);
		message.msg_control = &control;
		message.msg_controllen = CMSG_SPACE(bytes);
	}
	if (sendmsg(smr_fd_own(fd), &message, MSG_NOSIGNAL) >= 0)
		return 0;
	return errno == ETOOMANYREFS ? too_many_in_flight() : -errno;
}

static int adopt_fds(struct msghdr *message, struct smr_fds *fds)
{
	struct cmsghdr *header = CMSG_FIRSTHDR(message);
	int err = message->msg_flags & MSG_CTRUNC ? -EMFILE : 0;

	if (!header || header->cmsg_type != SCM_RIGHTS)
		return err;
	fds->count = (header->cmsg_len - CMSG_LEN(0)) / sizeof(int);
	memcpy(fds->fd, CMSG_DATA(header), fds->count * sizeof(int));
	for (size_t i = 0; i < fds->count; i++) {
		fds->fd[i] = smr_fd_adopt(fds->fd[i]);
		err = MIN(err, fds->fd[i]);
	}
	return err;
}

ssize_t smr_socket_receive(int fd, void *data, size_t len, struct smr_fds *fds)
{
	struct iovec iov = {data, len};
	union control control;
	struct msghdr message = {
		.msg_iov = &iov,
		.msg_iovlen = 1,
		.msg_control = &control,
		/* Not the padding, into which another descriptor would fit. */
		.msg_controllen = CMSG_LEN(sizeof(fds->fd)),
	};
	ssize_t got;
	int err;

	fds->count = 0;
	smr_fd_begin_open();
	got = recvmsg(smr_fd_own(fd), &message, MSG_CMSG_CLOEXEC);
	err = got < 0 ? -errno : adopt_fds(&message, fds);
	smr_fd_end_open();
	return err ? err : got;
}

void smr_fds_close(struct smr_fds *fds)
{
	while (fds->count)
		smr_fd_close(fds->fd[--fds->count]);
}

static int send_wake(int fd, const struct smr_socket_address *address)
{
	DEFER_CANCEL();

	return sendto(fd, "", 0, MSG_NOSIGNAL,
		      (const struct sockaddr *) &address->un,
		      address->len) < 0 ?
		       -errno :
		       0;
}

bool smr_wake_send(int own_fd, uint64_t incarnation)
{
	struct smr_socket_address address;
	int fd, err;

	smr_address_of_wake(&address, incarnation);
	err = send_wake(smr_fd_own(own_fd), &address);
	if (err != -EAGAIN && err != -EBADF)
		return !err;
	/*
	 * Unread datagrams count against their sender. If a new socket fares no
	 * better, it is the sleeper's queue that is full, which wakes it too.
	 */
	fd = open_socket(SOCK_DGRAM);
	if (fd < 0)
		return false;
	err = send_wake(fd, &address);
	smr_fd_close(fd);
	return !err || err == -EAGAIN;
}

void smr_wake_drain(int fd)
{
	DEFER_CANCEL();
	char byte;

	fd = smr_fd_own(fd);
	for (int i = 0; i < WAKE_DRAIN_MAX && recv(fd, &byte, 1, 0) >= 0; i++)
		;
}
