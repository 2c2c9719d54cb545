/* SPDX-License-Identifier: BSD-2-Clause */
#include "api/heap.h"

#include <inttypes.h>
#include <rdma/fi_errno.h>
#include <string.h>

#include "api/transports.h"
#include "base/fd.h"
#include "base/log.h"
#include "mem/heap/share.h"

#define HUGE_FLAGS FI_SMR_HUGE_SIZE(63)
#define IMPORT_FLAGS (FI_SMR_READ_ONLY | FI_SMR_UNSEALED)
#define CREATE_FLAGS (FI_SMR_CREATE | FI_SMR_EXCLUSIVE | HUGE_FLAGS)

static const struct {
	int cause;
	int code;
	const char *text;
} failures[] = {
	{EINVAL, FI_EINVAL,
	 "it is not a live buffer of this process's heap; pass what the heap "
	 "gave, and free it once"},
	{EFAULT, FI_EINVAL, "a pointer argument is NULL"},
	{EDOM, FI_EINVAL, "the alignment must be 0 or a power of two to 1 GiB"},
	{ERANGE, FI_EINVAL, "the length must be at least 1"},
	{EOVERFLOW, FI_EOVERFLOW,
	 "no buffer can be that long; look for an overflow in the length"},
	{ENAMETOOLONG, FI_EINVAL, "a name has 1 to FI_SMR_NAME_MAX bytes"},
	{ENOTSOCK, FI_EINVAL,
	 "the buffer is not a shared one; allocate it with FI_SMR_SHARED"},
	{EOPNOTSUPP, FI_EOPNOTSUPP,
	 "others may have a shared buffer mapped; allocate a new one"},
	{EBADMSG, FI_EINVAL,
	 "the handle is damaged; pass on all its bytes unchanged"},
	{ENOENT, FI_ENOENT,
	 "no process holds such a buffer; an exporter must keep it until the "
	 "import is done, and both need the same FI_SMR_DIR"},
	{EACCES, FI_EACCES,
	 "the buffer is another user's; run both processes as one user"},
	{EEXIST, FI_EADDRINUSE,
	 "a buffer has that name; unlink it, or choose another"},
	{EADDRNOTAVAIL, FI_EADDRNOTAVAIL,
	 "a shared buffer needs a socket under FI_SMR_DIR; correct that "
	 "variable, or unset it"},
	{EALREADY, FI_EALREADY, "the buffer has a name; unlink that first"},
	{ETIMEDOUT, FI_ETIMEDOUT,
	 "the buffer's holders do not answer; see if one is stopped"},
	{EPERM, FI_EPERM,
	 "the file could shrink; seal it with F_SEAL_SHRINK, or pass "
	 "FI_SMR_UNSEALED"},
	{EROFS, FI_EACCES,
	 "the descriptor does not allow this mapping; open the file for "
	 "reading and writing, or pass FI_SMR_READ_ONLY"},
	{EBADF, FI_EBADF,
	 "the descriptor must be of a regular file that is not empty"},
	{EPROTO, FI_EIO,
	 "the holder's answer makes no sense; run the same smr release in "
	 "both processes"},
};

/* Logs a negative errno, and returns the code that fi_smr_heap(3) lists. */
static int outcome(const char *action, int err)
{
	const char *text;

	if (!err)
		return 0;
	text = smr_explain(err);
	for (size_t i = 0; i < ARRAY_SIZE(failures); i++) {
		if (failures[i].cause == -err) {
			text = failures[i].text;
			err = -failures[i].code;
			break;
		}
	}
	SMR_WARN(MR, "cannot %s: %s\n", action, text);
	return err;
}

static bool refuses_flags(uint64_t flags, uint64_t known)
{
	if (flags & ~known)
		SMR_WARN(MR,
			 "this call does not take flags %#" PRIx64
			 "; see fi_smr_heap(3)\n",
			 flags & ~known);
	return flags & ~known;
}

static int check_size(size_t len, size_t align)
{
	if (align & (align - 1) || align > SMR_HEAP_ALIGN_MAX)
		return -EDOM;
	if (len > SMR_HEAP_LEN_MAX)
		return -EOVERFLOW;
	return len ? 0 : -ERANGE;
}

static int check_name(const char *name)
{
	if (!name)
		return -EFAULT;
	return *name && strnlen(name, FI_SMR_NAME_MAX + 1) <= FI_SMR_NAME_MAX ?
		       0 :
		       -ENAMETOOLONG;
}

static int find_share(void *buf, struct smr_share **share)
{
	struct smr_buffer buffer;

	if (smr_heap_find(buf, &buffer) || buffer.info.buf != buf)
		return -EINVAL;
	*share = buffer.share;
	return *share ? 0 : -ENOTSOCK;
}

static int create_shared(size_t len, size_t align, uint64_t flags,
			 const char *name, void **buf)
{
	struct smr_segment *segment;
	int err = smr_heap_create_segment(len, align, flags | FI_SMR_SHARED,
					  &segment);

	if (err)
		return err;
	err = smr_share_create(segment, len, name);
	if (!err)
		*buf = segment->base;
	smr_segment_release(segment);
	return err;
}

static int heap_alloc(struct fid_domain *domain, size_t len, size_t align,
		      uint64_t flags, void **buf)
{
	int err = buf ? check_size(len, align) : -EFAULT;

	if (refuses_flags(flags, FI_SMR_SHARED | HUGE_FLAGS))
		return -FI_EBADFLAGS;
	if (!err)
		err = flags & FI_SMR_SHARED ?
			      create_shared(len, align, flags, NULL, buf) :
			      smr_heap_alloc(len, align, flags, buf);
	return outcome("allocate", err);
}

static int heap_realloc(struct fid_domain *domain, size_t len, size_t align,
			void **buf)
{
	int err = buf ? check_size(len, align) : -EFAULT;

	if (!err)
		err = *buf ? smr_heap_realloc(len, align, buf) :
			     smr_heap_alloc(len, align, 0, buf);
	return outcome("reallocate", err);
}

static int heap_free(struct fid_domain *domain, void *buf)
{
	struct smr_share *share = NULL;
	int err = buf ? smr_heap_free(buf, &share) : 0;

	smr_share_end(share);
	return outcome("free the address", err);
}

/* Not logged on failure: callers use this to recognise heap memory. */
static int heap_query(struct fid_domain *domain, const void *addr,
		      struct fi_smr_buffer_info *info)
{
	struct smr_buffer buffer;

	if (!info)
		return outcome("query", -EFAULT);
	if (smr_heap_find(addr, &buffer))
		return -FI_ENOENT;
	*info = buffer.info;
	return 0;
}

static int heap_stats(struct fid_domain *domain,
		      struct fi_smr_heap_stats *stats)
{
	if (!stats)
		return outcome("give statistics", -EFAULT);
	smr_heap_count(stats);
	stats->peer_segments = smr_transports_mapped_segments();
	return 0;
}

static int heap_export_handle(struct fid_domain *domain, void *buf,
			      struct fi_smr_handle *handle)
{
	struct smr_share *share;
	int err = handle ? find_share(buf, &share) : -EFAULT;

	if (!err)
		smr_share_handle(share, handle);
	return outcome("export a handle", err);
}

static int heap_import_handle(struct fid_domain *domain,
			      const struct fi_smr_handle *handle,
			      uint64_t flags, void **buf, size_t *len)
{
	if (refuses_flags(flags, IMPORT_FLAGS))
		return -FI_EBADFLAGS;
	return outcome("import a handle",
		       handle && buf && len ?
			       smr_share_import(handle, flags, buf, len) :
			       -EFAULT);
}

static int heap_export_name(struct fid_domain *domain, void *buf,
			    const char *name)
{
	struct smr_share *share;
	int err = check_name(name);

	if (!err)
		err = find_share(buf, &share);
	if (!err)
		err = smr_share_name(share, name);
	return outcome("name a buffer", err);
}

/* Retries, as others may create or free the buffer between the two steps. */
static int open_or_create(const char *name, uint64_t flags, void **buf,
			  size_t *len)
{
	int err;

	do {
		err = flags & FI_SMR_EXCLUSIVE ?
			      -ENOENT :
			      smr_share_open(name, flags, buf, len);
		if (err != -ENOENT || !(flags & FI_SMR_CREATE))
			return err;
		err = check_size(*len, 0);
		if (!err)
			err = create_shared(*len, 0, flags & ~FI_SMR_UNSEALED,
					    name, buf);
	} while (err == -EEXIST && !(flags & FI_SMR_EXCLUSIVE));
	return err;
}

static int heap_open_name(struct fid_domain *domain, const char *name,
			  uint64_t flags, void **buf, size_t *len)
{
	int err = buf && len ? check_name(name) : -EFAULT;

	if (refuses_flags(flags,
			  IMPORT_FLAGS |
				  (flags & FI_SMR_CREATE ? CREATE_FLAGS : 0)))
		return -FI_EBADFLAGS;
	if (!err)
		err = open_or_create(name, flags, buf, len);
	return outcome("open a named buffer", err);
}

static int heap_unlink_name(struct fid_domain *domain, const char *name)
{
	int err = check_name(name);

	return outcome("unlink a name", err ? err : smr_share_unlink(name));
}

static int heap_export_fd(struct fid_domain *domain, void *buf, int *fd)
{
	struct smr_share *share;
	int ret = fd ? find_share(buf, &share) : -EFAULT;

	if (!ret)
		ret = smr_share_dup(share);
	if (ret >= 0)
		*fd = ret;
	return outcome("export a descriptor", MIN(ret, 0));
}

static int heap_import_fd(struct fid_domain *domain, int fd, uint64_t flags,
			  void **buf, size_t *len)
{
	if (refuses_flags(flags, IMPORT_FLAGS))
		return -FI_EBADFLAGS;
	return outcome("import a descriptor",
		       buf && len ? smr_share_import_fd(fd, flags, buf, len) :
				    -EFAULT);
}

struct fi_smr_heap_ops smr_heap_ops = {
	.size = sizeof(struct fi_smr_heap_ops),
	.alloc = heap_alloc,
	.realloc = heap_realloc,
	.free = heap_free,
	.query = heap_query,
	.stats = heap_stats,
	.export_handle = heap_export_handle,
	.import_handle = heap_import_handle,
	.export_name = heap_export_name,
	.open_name = heap_open_name,
	.unlink_name = heap_unlink_name,
	.export_fd = heap_export_fd,
	.import_fd = heap_import_fd,
};
