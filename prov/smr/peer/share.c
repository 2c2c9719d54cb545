/* SPDX-License-Identifier: BSD-2-Clause */
#include "peer/share.h"

#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fd.h"
#include "peer/service.h"
#include "peer/socket.h"
#include "peer/user.h"

#define SHARE_MAGIC 0x31627573u /* "sub1": changes with either format below */
#define PATIENCE (10 * SMR_SEC)
#define PAUSE_US 500

struct handle {
	uint32_t magic;
	uint32_t unused;
	uint64_t user;
	uint64_t id;
	uint64_t check; /* of all the above */
};

static_assert(sizeof(struct handle) == sizeof(struct fi_smr_handle), "fits");

/* What a holder says to any caller, beside the descriptors. */
struct deed {
	uint32_t magic;
	uint32_t unsealed;
	uint64_t id;
	uint64_t len;
	char name[FI_SMR_NAME_MAX + 8];
};

enum {
	FD_FILE,
	FD_HANDLE,
	FD_NAME, /* absent if the buffer has none */
};

struct door {
	struct smr_watch watch; /* its descriptor is -1 while there is none */
	struct smr_share *share;
	struct smr_socket_address address;
	bool watched;
};

/* Once it has joined the service, this is under the service lock. */
struct smr_share {
	struct smr_service_client client;
	struct smr_segment *segment;
	struct deed deed;
	struct door by_handle;
	struct door by_name;
};

static void address_of_name(struct smr_socket_address *address,
			    const char *name)
{
	smr_address_of_buffer(address,
			      smr_text_hash(name) + smr_user_outer_id(), name);
}

static void door_watch(struct door *door)
{
	if (door->watch.fd >= 0 && !door->watched)
		door->watched = !smr_service_watch(&door->watch);
}

static void door_unwatch(struct door *door)
{
	if (door->watched)
		smr_service_unwatch(&door->watch);
	door->watched = false;
}

static void door_close(struct door *door)
{
	if (door->watch.fd < 0)
		return;
	door_unwatch(door);
	smr_socket_unbind(&door->address, door->watch.fd);
	door->watch.fd = -1;
}

/* Unlinking shuts the name's socket down, which all its holders see. */
static void door_close_if_unlinked(struct door *door)
{
	struct pollfd state = {.fd = door->watch.fd};

	if (poll(&state, 1, 0) == 1 && state.revents & POLLHUP)
		door_close(door);
}

static void hand_over(const struct smr_share *share, int fd)
{
	struct smr_fds fds = {{[FD_FILE] = share->segment->fd,
			       [FD_HANDLE] = share->by_handle.watch.fd,
			       [FD_NAME] = share->by_name.watch.fd},
			      FD_NAME + (share->by_name.watch.fd >= 0)};

	/* If this fails, the caller calls again. */
	if (smr_socket_identify(fd) >= 0)
		smr_socket_send(fd, &share->deed, sizeof(share->deed), &fds);
}

static void door_answer(struct smr_watch *watch)
{
	struct door *door = owner_of(watch, struct door, watch);
	int fd = smr_socket_accept(watch->fd);

	if (fd >= 0)
		hand_over(door->share, fd);
	else if (fd == -EAGAIN || fd == -EINVAL)
		door_close_if_unlinked(door);
	else /* Short of descriptors: leave it to others until the next tick. */
		door_unwatch(door);
	smr_fd_close(fd);
}

static void tick(struct smr_service_client *client)
{
	struct smr_share *share = owner_of(client, struct smr_share, client);

	door_watch(&share->by_handle);
	door_watch(&share->by_name);
}

static void forked(struct smr_service_client *client)
{
	free(owner_of(client, struct smr_share, client));
}

void smr_share_end(struct smr_share *share)
{
	if (!share)
		return;
	smr_service_lock();
	door_close(&share->by_handle);
	door_close(&share->by_name);
	smr_service_unlock();
	smr_service_leave(&share->client);
	smr_segment_release(share->segment);
	free(share);
}

static int share_join(struct smr_segment *segment, struct smr_share **joined)
{
	struct smr_share *share = calloc(1, sizeof(*share));
	int err;

	if (!share)
		return -ENOMEM;
	share->client.tick = tick;
	share->client.forked = forked;
	share->by_handle = share->by_name = (struct door){
		.watch = {.fd = -1, .ready = door_answer}, .share = share};
	err = smr_service_join(&share->client);
	if (err) {
		free(share);
		return err;
	}
	share->segment = smr_segment_hold(segment->base, 0);
	*joined = share;
	return 0;
}

/* Makes the buffer, and answers on whichever sockets it can take from fds. */
static int settle(struct smr_segment *segment, const struct deed *deed,
		  struct smr_fds *fds)
{
	struct smr_share *share;
	int err = share_join(segment, &share);

	if (err)
		return err;
	smr_service_lock();
	share->deed = *deed;
	smr_address_of_buffer(&share->by_handle.address, deed->id, "");
	address_of_name(&share->by_name.address, deed->name);
	share->by_handle.watch.fd = fds->fd[FD_HANDLE];
	share->by_name.watch.fd = fds->count > FD_NAME ? fds->fd[FD_NAME] : -1;
	fds->count = FD_HANDLE;
	tick(&share->client);
	smr_service_unlock();
	err = smr_heap_adopt(segment, deed->len, share);
	if (err)
		smr_share_end(share);
	return err;
}

static bool pause_before(uint64_t deadline)
{
	usleep(PAUSE_US);
	return smr_now() < deadline;
}

/* An unlinked name stays bound, and deaf, until its holders have noticed. */
static int bind_name(const char *name)
{
	uint64_t deadline = smr_now() + PATIENCE;
	struct smr_socket_address address;
	int fd;

	address_of_name(&address, name);
	do {
		fd = smr_socket_bind(&address, SOCK_SEQPACKET);
		if (fd != -EADDRINUSE)
			return fd;
		fd = smr_socket_connect(&address, SOCK_SEQPACKET);
		smr_fd_close(fd);
		if (fd != -ECONNREFUSED)
			return fd >= 0 || fd == -EAGAIN ? -EEXIST : fd;
	} while (pause_before(deadline));
	return -ETIMEDOUT;
}

int smr_share_create(struct smr_segment *segment, size_t len, const char *name)
{
	static pthread_once_t swept = PTHREAD_ONCE_INIT;
	struct deed deed = {.magic = SHARE_MAGIC,
			    .unsealed = !!(segment->flags & FI_SMR_UNSEALED),
			    .id = smr_unique_id(),
			    .len = len};
	struct smr_fds fds = {.fd[FD_FILE] = -1, .count = FD_NAME};
	struct smr_socket_address address;
	int err;

	/* For a process that opens no endpoint, which would do this. */
	pthread_once(&swept, smr_socket_sweep);
	smr_address_of_buffer(&address, deed.id, "");
	err = fds.fd[FD_HANDLE] = smr_socket_bind(&address, SOCK_SEQPACKET);
	if (err >= 0 && name) {
		memcpy(deed.name, name, strlen(name));
		err = fds.fd[fds.count++] = bind_name(name);
	}
	if (err >= 0)
		err = settle(segment, &deed, &fds);
	if (fds.count > FD_HANDLE) {
		smr_socket_unbind(&address, fds.fd[FD_HANDLE]);
		fds.fd[FD_HANDLE] = -1;
	}
	smr_fds_close(&fds);
	return err;
}

int smr_share_name(struct smr_share *share, const char *name)
{
	struct door *door = &share->by_name;
	struct smr_socket_address address;
	int fd = bind_name(name);
	bool named;

	if (fd < 0)
		return fd;
	address_of_name(&address, name);
	smr_service_lock();
	door_close_if_unlinked(door);
	named = door->watch.fd >= 0;
	if (!named) {
		memset(share->deed.name, 0, sizeof(share->deed.name));
		memcpy(share->deed.name, name, strlen(name));
		door->address = address;
		door->watch.fd = fd;
		door_watch(door);
	}
	smr_service_unlock();
	if (named)
		smr_socket_unbind(&address, fd);
	return named ? -EALREADY : 0;
}

int smr_share_dup(const struct smr_share *share)
{
	int fd = fcntl(share->segment->fd, F_DUPFD_CLOEXEC, 0);

	return fd < 0 ? -errno : fd;
}

static uint64_t check_of(const struct handle *handle)
{
	return hash_bytes(handle, offsetof(struct handle, check));
}

void smr_share_handle(const struct smr_share *share, struct fi_smr_handle *out)
{
	struct handle handle = {.magic = SHARE_MAGIC,
				.user = smr_user_outer_id(),
				.id = share->deed.id};

	handle.check = check_of(&handle);
	memcpy(out, &handle, sizeof(handle));
}

/* -EAGAIN if the holder that answered has gone since, or none has yet. */
static int receive_deed(int fd, uint64_t deadline, struct deed *deed,
			struct smr_fds *fds)
{
	struct pollfd answer = {.fd = fd, .events = POLLIN};
	ssize_t len = smr_socket_identify(fd);

	if (len < 0)
		return (int) len;
	while (poll(&answer, 1, smr_timeout(deadline)) < 0 && errno == EINTR)
		;
	len = smr_socket_receive(fd, deed, sizeof(*deed), fds);
	if (len <= 0)
		return !len || len == -ECONNRESET ? -EAGAIN : (int) len;
	if (len != sizeof(*deed) || deed->magic != SHARE_MAGIC ||
	    fds->count <= FD_HANDLE || deed->name[FI_SMR_NAME_MAX])
		return -EPROTO;
	return 0;
}

/* After success, the caller closes fds. */
static int call(const struct smr_socket_address *address, struct deed *deed,
		struct smr_fds *fds)
{
	uint64_t deadline = smr_now() + PATIENCE;

	fds->count = 0;
	smr_user_review();
	do {
		int fd = smr_socket_connect(address, SOCK_SEQPACKET);
		int err = fd < 0 ? fd : receive_deed(fd, deadline, deed, fds);

		smr_fd_close(fd);
		if (err)
			smr_fds_close(fds);
		if (err != -EAGAIN)
			return err == -ECONNREFUSED ? -ENOENT : err;
	} while (pause_before(deadline));
	return -ETIMEDOUT;
}

/* The name may have been unlinked while the call was waiting. */
static int call_name(const char *name, struct deed *deed, struct smr_fds *fds)
{
	struct smr_socket_address address;
	int err;

	address_of_name(&address, name);
	err = call(&address, deed, fds);
	if (err || (fds->count > FD_NAME && !strcmp(deed->name, name)))
		return err;
	smr_fds_close(fds);
	return -ENOENT;
}

int smr_share_unlink(const char *name)
{
	struct smr_fds fds;
	struct deed deed;
	int err = call_name(name, &deed, &fds);

	if (!err && shutdown(fds.fd[FD_NAME], SHUT_RDWR))
		err = -errno;
	smr_fds_close(&fds);
	return err;
}

/* Gives 0 for anything but a regular file. */
static size_t file_size(int fd)
{
	struct stat status;

	return fstat(fd, &status) || !S_ISREG(status.st_mode) ?
		       0 :
		       (size_t) status.st_size;
}

static int map_file(int fd, size_t len, bool unsealed, uint64_t flags,
		    struct smr_segment **segment)
{
	int err;

	if (!len || len > file_size(fd) || len > SMR_HEAP_LEN_MAX)
		return -EBADF;
	if (unsealed && !(flags & FI_SMR_UNSEALED))
		return -EPERM;
	fd = SMR_FD_OPEN(fcntl(fd, F_DUPFD_CLOEXEC, 0));
	if (fd < 0)
		return fd;
	err = smr_segment_adopt(fd, len, 0,
				FI_SMR_SHARED | (flags & FI_SMR_READ_ONLY) |
					(unsealed ? FI_SMR_UNSEALED : 0),
				segment);
	return err == -EPERM || err == -EACCES ? -EROFS : err;
}

/* Closes what it does not keep of fds. */
static int accept_deed(const struct deed *deed, struct smr_fds *fds,
		       uint64_t flags, void **buf, size_t *len)
{
	struct smr_segment *segment = NULL;
	int err = map_file(fds->fd[FD_FILE], deed->len, deed->unsealed, flags,
			   &segment);

	if (!err)
		err = settle(segment, deed, fds);
	if (!err) {
		*buf = segment->base;
		*len = deed->len;
	}
	smr_segment_release(segment);
	smr_fds_close(fds);
	return err;
}

int smr_share_import(const struct fi_smr_handle *given, uint64_t flags,
		     void **buf, size_t *len)
{
	struct smr_socket_address address;
	struct handle handle;
	struct smr_fds fds;
	struct deed deed;
	int err;

	memcpy(&handle, given, sizeof(handle));
	if (handle.magic != SHARE_MAGIC || handle.check != check_of(&handle))
		return -EBADMSG;
	if (handle.user != smr_user_outer_id())
		return -EACCES;
	smr_address_of_buffer(&address, handle.id, "");
	err = call(&address, &deed, &fds);
	return err ? err : accept_deed(&deed, &fds, flags, buf, len);
}

int smr_share_open(const char *name, uint64_t flags, void **buf, size_t *len)
{
	struct smr_fds fds;
	struct deed deed;
	int err = call_name(name, &deed, &fds);

	return err ? err : accept_deed(&deed, &fds, flags, buf, len);
}

int smr_share_import_fd(int fd, uint64_t flags, void **buf, size_t *len)
{
	struct smr_segment *segment = NULL;
	size_t size;
	bool unsealed = smr_memfd_size(fd, &size);
	int err;

	size = file_size(fd);
	err = map_file(fd, size, unsealed, flags, &segment);
	if (!err)
		err = smr_share_create(segment, size, NULL);
	if (!err) {
		*buf = segment->base;
		*len = size;
	}
	smr_segment_release(segment);
	return err;
}
