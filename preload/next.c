/* SPDX-License-Identifier: BSD-2-Clause */
/* Looks up the functions of next.h. */
#include "next.h"

#include <dlfcn.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

const struct next *_Atomic next_table;

/* Before glibc 2.34, dlsym calls calloc, and copes with a refusal. */
static void *refuse_calloc(size_t count, size_t size)
{
	return NULL;
}

#define FIND(name) table.name = dlsym(RTLD_NEXT, #name)

/* The process has one thread yet, since starting another calls calloc. */
const struct next *next_find(void)
{
	static struct next table = {.calloc = refuse_calloc};
	static volatile bool has_begun;

	if (has_begun)
		return &table;
	has_begun = true;
	FIND(malloc);
	FIND(free);
	FIND(realloc);
	FIND(memalign);
	FIND(aligned_alloc);
	FIND(posix_memalign);
	FIND(valloc);
	FIND(malloc_usable_size);
	FIND(malloc_trim);
	FIND(mmap);
	FIND(munmap);
	FIND(mremap);
	FIND(mprotect);
	FIND(madvise);
	FIND(pthread_attr_setstack);
	table.register_atfork = dlsym(RTLD_NEXT, "__register_atfork");
	FIND(calloc);
	/* Release, to next(). */
	atomic_store_explicit(&next_table, &table, memory_order_release);
	return &table;
}

void print_error(const char *text)
{
	static const char prefix[] = "smr: --heap: ";
	const struct iovec line[] = {{(void *) prefix, sizeof(prefix) - 1},
				     {(void *) text, strlen(text)},
				     {"\n", 1}};

	syscall(SYS_writev, STDERR_FILENO, line, ARRAY_SIZE(line));
}
