/* SPDX-License-Identifier: BSD-2-Clause */
#include "base/huge.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/log.h"
#include "base/settings.h"
#include "util/compiler.h"

size_t smr_file_page_size(int fd)
{
	struct statfs system;

	if (!fstatfs(fd, &system) && system.f_type == HUGETLBFS_MAGIC)
		return (size_t) system.f_bsize;
	return (size_t) getpagesize();
}

static int open_file(const char *label, unsigned bits)
{
	const struct smr_pages *setting = &smr_settings.hugepages;
	unsigned flags = MFD_CLOEXEC | MFD_ALLOW_SEALING | MFD_HUGETLB;

	if (!bits && setting->mount)
		return SMR_FD_OPEN(open(setting->mount,
					O_TMPFILE | O_EXCL | O_RDWR | O_CLOEXEC,
					0600));
	flags |= (bits ? bits : setting->bits) << MAP_HUGE_SHIFT;
	return SMR_FD_OPEN(memfd_create(label, flags));
}

/* A page that is missing when it is first touched would raise SIGBUS. */
static int fill(int fd, size_t *size)
{
	size_t page = smr_file_page_size(fd), whole = align_up(*size, page);
	int err;

	if (page == (size_t) getpagesize())
		return -EMEDIUMTYPE;
	err = smr_memfd_grow(fd, whole);
	if (!err)
		err = smr_memfd_commit(fd, 0, whole);
	if (err)
		return err;
	/* A hugetlbfs file takes no seal, but has no name to be opened by. */
	fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK);
	*size = whole;
	return 0;
}

int smr_huge_create(const char *label, unsigned bits, size_t *size)
{
	static atomic_flag has_warned = ATOMIC_FLAG_INIT;
	int fd = open_file(label, bits);
	int err = fd < 0 ? fd : fill(fd, size);

	if (!err)
		return fd;
	smr_fd_close(fd);
	/* Relaxed: the flag publishes no data. */
	if (!atomic_flag_test_and_set_explicit(&has_warned,
					       memory_order_relaxed))
		smr_log_fallback(
			"using ordinary pages, as huge ones are not to be had "
			"(%s); reserve some under /sys/kernel/mm/hugepages, "
			"and check the size or mount asked for",
			err == -ENOMEM	    ? "too few are free" :
			err == -EMEDIUMTYPE ? "the mount is not hugetlbfs" :
					      smr_explain(err));
	return err;
}
