/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The malloc family. A large request goes to runs.c. Any other, and any that
 * runs.c declines, goes to the usual allocator, which also judges bad
 * arguments. libc's reallocarray and C++'s new call these functions.
 */
#include <malloc.h>
#include <stdlib.h>
#include <string.h>

#include "next.h"
#include "runs.h"

/* Shorter messages gain nothing, and whole pages would waste too much. */
#define SHORTEST ((size_t) 16 << 10)

#define SMALLEST_PAGE 4096

static void *serve(size_t len, size_t align)
{
	if (likely(len < SHORTEST) || align & (align - 1))
		return NULL;
	return runs_alloc(len, align, false);
}

/* Few of the usual allocator's buffers start on a page, and all of ours do. */
static struct segment *owner(const void *buf)
{
	return likely((uintptr_t) buf % SMALLEST_PAGE) ? NULL : segment_of(buf);
}

static void *allocate(size_t len)
{
	void *buf = serve(len, 0);

	return buf ? buf : next()->malloc(len);
}

EXPORT void *malloc(size_t len)
{
	return likely(len < SHORTEST) ? next()->malloc(len) : allocate(len);
}

EXPORT void free(void *buf)
{
	struct segment *segment = owner(buf);

	if (segment)
		runs_free(segment, buf);
	else
		next()->free(buf);
}

EXPORT void *calloc(size_t count, size_t size)
{
	void *buf = NULL;
	size_t len;

	if (!__builtin_mul_overflow(count, size, &len) && len >= SHORTEST)
		buf = runs_alloc(len, 0, true);
	return buf ? buf : next()->calloc(count, size);
}

static void *realloc_ours(struct segment *segment, void *buf, size_t len)
{
	void *moved = NULL;

	if (len >= SHORTEST && runs_resize(segment, buf, len))
		return buf;
	/* As in glibc, a length of 0 frees the buffer. */
	if (len) {
		moved = allocate(len);
		if (!moved)
			return NULL;
		memcpy(moved, buf, MIN(len, runs_len(segment, buf)));
	}
	runs_free(segment, buf);
	return moved;
}

EXPORT void *realloc(void *buf, size_t len)
{
	struct segment *segment = owner(buf);
	void *moved;

	if (segment)
		return realloc_ours(segment, buf, len);
	moved = serve(len, 0);
	if (!moved)
		return next()->realloc(buf, len);
	if (buf) {
		size_t old_len = next()->malloc_usable_size(buf);

		memcpy(moved, buf, MIN(len, old_len));
		next()->free(buf);
	}
	return moved;
}

EXPORT void *memalign(size_t align, size_t len)
{
	void *buf = serve(len, align);

	return buf ? buf : next()->memalign(align, len);
}

EXPORT void *aligned_alloc(size_t align, size_t len)
{
	void *buf = align ? serve(len, align) : NULL;

	return buf ? buf : next()->aligned_alloc(align, len);
}

EXPORT int posix_memalign(void **out, size_t align, size_t len)
{
	void *buf = align >= sizeof(void *) ? serve(len, align) : NULL;

	if (!buf)
		return next()->posix_memalign(out, align, len);
	*out = buf;
	return 0;
}

EXPORT void *valloc(size_t len)
{
	void *buf = serve(len, 0);

	return buf ? buf : next()->valloc(len);
}

EXPORT size_t malloc_usable_size(void *buf)
{
	struct segment *segment = owner(buf);

	return segment ? runs_len(segment, buf) :
			 next()->malloc_usable_size(buf);
}

EXPORT int malloc_trim(size_t pad)
{
	bool trimmed = runs_trim();

	return next()->malloc_trim(pad) || trimmed;
}
