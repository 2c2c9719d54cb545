/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The calls by which a program changes the pages of a buffer from malloc. Each
 * keeps the meaning that it has for private memory, and leaves a mark, so that
 * fork, free and the plugin know. Other addresses pass straight through. Signal
 * handlers make some of these calls, so none takes a lock.
 */
#include <errno.h>
#include <stdarg.h>
#include <sys/mman.h>

#include "next.h"
#include "pages.h"

/* The part of a call's range that lies in the segment where it starts. */
static bool find_range(void *addr, size_t len, struct range *range)
{
	struct segment *segment = segment_of(addr);
	char *start = addr;

	if (!segment || segment->is_inherited || (uintptr_t) addr % page_size())
		return false;
	len = MIN(len, (size_t) (segment->base + segment->len - start));
	*range = (struct range){segment, start,
				start + align_up(len, page_size())};
	return true;
}

static void mark(void *addr, size_t len, unsigned mask, unsigned bits)
{
	struct range range;

	if (find_range(addr, len, &range))
		marks_set(&range, mask, bits);
}

static bool make_private(void *addr, size_t len)
{
	struct range range;

	if (!find_range(addr, len, &range) || pages_make_private(&range))
		return true;
	errno = ENOMEM;
	return false;
}

static void *map(void *addr, size_t len, int protection, int flags, int fd,
		 off_t offset)
{
	void *at = next()->mmap(addr, len, protection, flags, fd, offset);

	if (at != MAP_FAILED && flags & MAP_FIXED)
		mark(at, len, MARK_PRIVATE, MARK_PRIVATE);
	return at;
}

EXPORT void *mmap(void *addr, size_t len, int protection, int flags, int fd,
		  off_t offset)
{
	return map(addr, len, protection, flags, fd, offset);
}

EXPORT void *mmap64(void *addr, size_t len, int protection, int flags, int fd,
		    off64_t offset)
{
	return map(addr, len, protection, flags, fd, offset);
}

EXPORT int munmap(void *addr, size_t len)
{
	int ret = next()->munmap(addr, len);

	if (!ret)
		mark(addr, len, MARK_PRIVATE, MARK_PRIVATE);
	return ret;
}

/* A mapping of the file would grow into the next buffer's pages. */
EXPORT void *mremap(void *addr, size_t len, size_t new_len, int flags, ...)
{
	void *target = NULL, *at;
	va_list rest;

	va_start(rest, flags);
	if (flags & ~MREMAP_MAYMOVE)
		target = va_arg(rest, void *);
	va_end(rest);
	if (!make_private(addr, len))
		return MAP_FAILED;
	at = next()->mremap(addr, len, new_len, flags, target);
	if (at != MAP_FAILED)
		mark(at, new_len, MARK_PRIVATE, MARK_PRIVATE);
	return at;
}

EXPORT int mprotect(void *addr, size_t len, int protection)
{
	int ret = next()->mprotect(addr, len, protection);

	if (!ret)
		mark(addr, len, MARK_PROTECTION,
		     (protection ^ (PROT_READ | PROT_WRITE)) & MARK_PROTECTION);
	return ret;
}

/* The advice alone would leave a file's pages in memory, and not zero them. */
static int drop(struct range rest, int advice)
{
	struct range part;

	while (range_len(&rest)) {
		if (marks_split(&rest, &part) & MARK_PRIVATE) {
			if (next()->madvise(part.start, range_len(&part),
					    advice))
				return -1;
		} else if (!pages_discard(&part)) {
			return -1;
		}
	}
	return 0;
}

EXPORT int madvise(void *addr, size_t len, int advice)
{
	struct range range;

	if ((advice == MADV_DONTNEED || advice == MADV_FREE) &&
	    find_range(addr, len, &range) && len <= range_len(&range))
		return drop(range, advice);
	if (advice == MADV_WIPEONFORK && !make_private(addr, len))
		return -1;
	return next()->madvise(addr, len, advice);
}

/*
 * libc keeps a thread's record on its stack, and a forked child changes those
 * records before any handler can give it its copy of the heap.
 */
EXPORT int pthread_attr_setstack(pthread_attr_t *attr, void *stack, size_t size)
{
	size_t lead = segment_of(stack) ? (uintptr_t) stack % page_size() : 0;

	if (!make_private((char *) stack - lead, lead + size))
		return ENOMEM;
	return next()->pthread_attr_setstack(attr, stack, size);
}
