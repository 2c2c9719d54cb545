/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Decides, as the library is loaded, whether it serves this process at all.
 * Until then, and for good if not, every call passes to the usual allocator.
 */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <gnu/libc-version.h>
#include <link.h>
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

/* A program that takes free's address lists it, without defining it. */
static bool is_overridden(void)
{
	void *first = dlsym(RTLD_DEFAULT, "free");
	const ElfW(Sym) *symbol = NULL;
	Dl_info info;

	return !in_same_library(first, next_find) &&
	       dladdr1(first, &info, (void **) &symbol, RTLD_DL_SYMENT) &&
	       symbol && symbol->st_shndx != SHN_UNDEF;
}

/* A checker must see every buffer, and another allocator may assume it does. */
static bool has_other_allocator(void)
{
	const char *preloaded = getenv("LD_PRELOAD");

	return (preloaded && strstr(preloaded, "/vgpreload_")) ||
	       is_overridden() ||
	       !in_same_library(next()->malloc, gnu_get_libc_version());
}

/*
 * Segments are far longer than their buffers, so they would use up RLIMIT_AS.
 * They would escape RLIMIT_DATA.
 */
static bool is_limited(int resource)
{
	struct rlimit limit;

	return !getrlimit(resource, &limit) && limit.rlim_cur != RLIM_INFINITY;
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
	if (!has_other_allocator() && !is_limited(RLIMIT_AS) &&
	    !is_limited(RLIMIT_DATA) && !forbids_overcommit() && fork_watch())
		runs_serve((size_t) sysconf(_SC_PHYS_PAGES) << page_shift);
	errno = saved;
}
