/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Decides, as the library is loaded, whether it serves this process at all.
 * Until then, and for good if not, every call passes to the usual allocator.
 */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <gnu/libc-version.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "fork.h"
#include "next.h"
#include "runs.h"

EXPORT const char *__asan_default_options(void);

/* AddressSanitizer would refuse to start behind another library. */
const char *__asan_default_options(void)
{
	return "verify_asan_link_order=0";
}

static bool in_same_library(const void *one, const void *other)
{
	Dl_info first, second;

	return dladdr(one, &first) && dladdr(other, &second) &&
	       first.dli_fbase == second.dli_fbase;
}

/* A checker must see every buffer, and another allocator may assume it does. */
static bool has_other_allocator(void)
{
	const char *preloaded = getenv("LD_PRELOAD");

	return (preloaded && strstr(preloaded, "/vgpreload_")) ||
	       !in_same_library(next()->malloc, gnu_get_libc_version());
}

/* Segments are far longer than their buffers, and each peer maps them too. */
static bool has_address_limit(void)
{
	struct rlimit limit;

	return !getrlimit(RLIMIT_AS, &limit) && limit.rlim_cur != RLIM_INFINITY;
}

/* A file's page is charged when it is touched, so a refusal would be SIGBUS. */
static bool forbids_overcommit(void)
{
	int fd = open("/proc/sys/vm/overcommit_memory", O_RDONLY | O_CLOEXEC);
	char mode = 0;

	if (fd < 0)
		return false;
	if (read(fd, &mode, 1) != 1)
		mode = 0;
	close(fd);
	return mode == '2';
}

__attribute__((constructor)) static void start(void)
{
	int saved = errno;

	page_shift = (unsigned) __builtin_ctz((unsigned) getpagesize());
	/* The kernel may refuse a longer request, which a file would hide. */
	if (!has_other_allocator() && !has_address_limit() &&
	    !forbids_overcommit() && fork_watch())
		runs_serve((size_t) sysconf(_SC_PHYS_PAGES) << page_shift);
	errno = saved;
}
