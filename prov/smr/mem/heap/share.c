/* SPDX-License-Identifier: BSD-2-Clause */
#include "mem/heap/share.h"

#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/export_sock.h"
#include "base/fd.h"
#include "base/settings.h"
#include "base/user.h"

#define SHARE_MAGIC 0x31627573u /* "sub1": changes with either format below */

struct handle {
	uint32_t magic;
	uint32_t unused;
	uint64_t user;
	uint64_t id;
	uint64_t check; /* of all the above */
};

static_assert(sizeof(struct handle) == sizeof(struct fi_smr_handle), "fits");

/* What a holder sends to an importer, along with the descriptors. */
struct share_info {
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

/* Once it has joined the service, this is under the service lock. */
struct smr_share {
	struct smr_service_client client;
	struct smr_segment *segment;
	struct share_info info;
	struct smr_export_sock by_handle;
	struct smr_export_sock by_name;
};

static void address_of_name(struct smr_socket_address *address,
			    const char *name)
{
	smr_address_of_buffer(address,
			      smr_text_hash(name) + smr_user_outer_id(), name);
}

/* Reports a bad FI_SMR_DIR with an errno that no buffer error uses. */
static int blame_directory(int ret)
{
	bool is_unusable = ret == -ENOENT || ret == -ENOTDIR ||
			   ret == -EACCES || ret == -EPERM || ret == -EROFS ||
			   ret == -EINVAL;

	return smr_settings.dir && is_unusable ? -EADDRNOTAVAIL : ret;
}

static void hand_over(const struct smr_share *share, int caller)
{
	struct smr_fds fds = {{[FD_FILE] = share->segment->fd,
			       [FD_HANDLE] = share->by_handle.watch.fd,
			       [FD_NAME] = share->by_name.watch.fd},
			      FD_NAME + (share->by_name.watch.fd >= 0)};

	smr_socket_send(caller, &share->info, sizeof(share->info), &fds);
}

static void answer_handle(struct smr_export_sock *export_sock, int caller)
{
	hand_over(owner_of(export_sock, struct smr_share, by_handle), caller);
}

static void answer_name(struct smr_export_sock *export_sock, int caller)
{
	hand_over(owner_of(export_sock, struct smr_share, by_name), caller);
}

/* Closes fds, and removes the sockets' files if we were their last holder. */
static void release_fds(const struct share_info *info, struct smr_fds *fds)
{
	struct smr_socket_address address;

	if (fds->count > FD_NAME) {
		address_of_name(&address, info->name);
		smr_socket_unbind(&address, fds->fd[--fds->count]);
	}
	if (fds->count > FD_HANDLE) {
		smr_address_of_buffer(&address, info->id, "");
		smr_socket_unbind(&address, fds->fd[--fds->count]);
	}
	smr_fds_close(fds);
}

static void tick(struct smr_service_client *client)
{
	struct smr_share *share = owner_of(client, struct smr_share, client);

	smr_export_sock_tick(&share->by_handle);
	smr_export_sock_tick(&share->by_name);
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
	smr_export_sock_close(&share->by_handle);
	smr_export_sock_close(&share->by_name);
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
	smr_export_sock_init(&share->by_handle, answer_handle);
	smr_export_sock_init(&share->by_name, answer_name);
	err = smr_service_join(&share->client);
	if (err) {
		free(share);
		return err;
	}
	share->segment = smr_segment_hold(segment->base, 0);
	*joined = share;
	return 0;
}

/* Adds the buffer to the heap, and takes over and serves the sockets in fds. */
static int start_sharing(struct smr_segment *segment,
			 const struct share_info *info, struct smr_fds *fds)
{
	struct smr_socket_address address;
	struct smr_share *share;
	int err = share_join(segment, &share);

	if (err)
		return err;
	smr_service_lock();
	share->info = *info;
	smr_address_of_buffer(&address, info->id, "");
	smr_export_sock_open(&share->by_handle, &address, fds->fd[FD_HANDLE]);
	if (fds->count > FD_NAME) {
		address_of_name(&address, info->name);
		smr_export_sock_open(&share->by_name, &address,
				     fds->fd[FD_NAME]);
	}
	fds->count = FD_HANDLE;
	smr_service_unlock();
	err = smr_heap_adopt(segment, info->len, share);
	if (err)
		smr_share_end(share);
	return err;
}

int smr_share_create(struct smr_segment *segment, size_t len, const char *name)
{
	static pthread_once_t swept = PTHREAD_ONCE_INIT;
	struct share_info info = {.magic = SHARE_MAGIC,
				  .unsealed =
					  !!(segment->flags & FI_SMR_UNSEALED),
				  .id = smr_unique_id(),
				  .len = len};
	struct smr_fds fds = {.fd[FD_FILE] = -1, .count = FD_NAME};
	struct smr_socket_address address;
	int err;

	/* Endpoints do this too, but the process may open none. */
	pthread_once(&swept, smr_socket_sweep);
	smr_address_of_buffer(&address, info.id, "");
	err = fds.fd[FD_HANDLE] = smr_socket_bind(&address, SOCK_SEQPACKET);
	if (err >= 0 && name) {
		memcpy(info.name, name, strlen(name));
		address_of_name(&address, name);
		err = fds.fd[fds.count++] = smr_export_sock_bind(&address);
	}
	err = err < 0 ? blame_directory(err) :
			start_sharing(segment, &info, &fds);
	release_fds(&info, &fds);
	return err;
}

int smr_share_name(struct smr_share *share, const char *name)
{
	struct smr_export_sock *export_sock = &share->by_name;
	struct smr_socket_address address;
	bool named;
	int fd;

	address_of_name(&address, name);
	fd = smr_export_sock_bind(&address);
	if (fd < 0)
		return blame_directory(fd);
	smr_service_lock();
	smr_export_sock_close_if_shut(export_sock);
	named = export_sock->watch.fd >= 0;
	if (!named) {
		memset(share->info.name, 0, sizeof(share->info.name));
		memcpy(share->info.name, name, strlen(name));
		smr_export_sock_open(export_sock, &address, fd);
	}
	smr_service_unlock();
	if (named)
		smr_socket_unbind(&address, fd);
	return named ? -EALREADY : 0;
}

int smr_share_dup(const struct smr_share *share)
{
	int fd = fcntl(smr_fd_own(share->segment->fd), F_DUPFD_CLOEXEC,
		       STDERR_FILENO + 1);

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
				.id = share->info.id};

	handle.check = check_of(&handle);
	memcpy(out, &handle, sizeof(handle));
}

/* Requests the buffer from a holder. After success, the caller closes fds. */
static int request(const struct smr_socket_address *address,
		   struct share_info *info, struct smr_fds *fds)
{
	int err = smr_export_sock_request(address, info, sizeof(*info), fds);

	if (err || (info->magic == SHARE_MAGIC && fds->count > FD_HANDLE &&
		    !info->name[FI_SMR_NAME_MAX]))
		return err;
	smr_fds_close(fds);
	return -EPROTO;
}

/* The name may have been unlinked while the request was waiting. */
static int request_by_name(const char *name, struct share_info *info,
			   struct smr_fds *fds)
{
	struct smr_socket_address address;
	int err;

	address_of_name(&address, name);
	err = request(&address, info, fds);
	if (err || (fds->count > FD_NAME && !strcmp(info->name, name)))
		return err;
	release_fds(info, fds);
	return -ENOENT;
}

int smr_share_unlink(const char *name)
{
	struct smr_fds fds;
	struct share_info info;
	int err = request_by_name(name, &info, &fds);

	if (err)
		return err;
	if (shutdown(fds.fd[FD_NAME], SHUT_RDWR))
		err = -errno;
	release_fds(&info, &fds);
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
static int import_share(const struct share_info *info, struct smr_fds *fds,
			uint64_t flags, void **buf, size_t *len)
{
	struct smr_segment *segment = NULL;
	int err = map_file(fds->fd[FD_FILE], info->len, info->unsealed, flags,
			   &segment);

	if (!err)
		err = start_sharing(segment, info, fds);
	if (!err) {
		*buf = segment->base;
		*len = info->len;
	}
	smr_segment_release(segment);
	release_fds(info, fds);
	return err;
}

int smr_share_import(const struct fi_smr_handle *given, uint64_t flags,
		     void **buf, size_t *len)
{
	struct smr_socket_address address;
	struct handle handle;
	struct smr_fds fds;
	struct share_info info;
	int err;

	memcpy(&handle, given, sizeof(handle));
	if (handle.magic != SHARE_MAGIC || handle.check != check_of(&handle))
		return -EBADMSG;
	if (handle.user != smr_user_outer_id())
		return -EACCES;
	smr_address_of_buffer(&address, handle.id, "");
	err = request(&address, &info, &fds);
	return err ? err : import_share(&info, &fds, flags, buf, len);
}

int smr_share_open(const char *name, uint64_t flags, void **buf, size_t *len)
{
	struct smr_fds fds;
	struct share_info info;
	int err = request_by_name(name, &info, &fds);

	return err ? err : import_share(&info, &fds, flags, buf, len);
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
