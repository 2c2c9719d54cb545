/* SPDX-License-Identifier: BSD-2-Clause */
#include "util/bufpool.h"

#include <errno.h>
#include <stdalign.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>

#define DEFAULT_CHUNK_COUNT 64
#define HUGE_PAGE_SHIFT 21
#define HUGE_PAGE_SIZE ((size_t) 1 << HUGE_PAGE_SHIFT)
#define SMALLEST_PAGE_SIZE 4096
/* Keeps every sum of sizes below from overflowing. */
#define SIZE_LIMIT (SIZE_MAX / 8)

int bufpool_init(struct bufpool *pool, const struct bufpool_attr *attr)
{
	size_t align = MAX(attr->align, alignof(max_align_t));
	size_t count = attr->chunk_count ?: DEFAULT_CHUNK_COUNT;
	size_t stride;

	*pool = (struct bufpool){0};
	if (!attr->size || attr->size > SIZE_LIMIT || align > SIZE_LIMIT ||
	    (attr->align & (attr->align - 1)) ||
	    (attr->flags & ~BUFPOOL_HUGE_PAGES))
		return -EINVAL;

	if (attr->max_count)
		count = MIN(count, attr->max_count);
	stride = align_up(attr->size + sizeof(struct bufpool_header), align);
	if (count > SIZE_LIMIT / stride)
		return -EINVAL;

	pool->attr = *attr;
	pool->attr.align = align;
	pool->attr.chunk_count = count;
	pool->stride = stride;
	pool->watched = poison_is_watched();
	return 0;
}

static bool chunks_are_mapped(const struct bufpool *pool)
{
	return (pool->attr.flags & BUFPOOL_HUGE_PAGES) &&
	       pool->attr.align <= SMALLEST_PAGE_SIZE;
}

static size_t buffer_offset(const struct bufpool *pool, size_t position)
{
	return align_up(sizeof(struct bufpool_header), pool->attr.align) +
	       position * pool->stride;
}

static size_t chunk_len(const struct bufpool *pool)
{
	size_t len = buffer_offset(pool, pool->attr.chunk_count);

	return chunks_are_mapped(pool) ? align_up(len, HUGE_PAGE_SIZE) : len;
}

static void *huge_pages_map(size_t len)
{
	int prot = PROT_READ | PROT_WRITE, flags = MAP_PRIVATE | MAP_ANONYMOUS;
	int huge = MAP_HUGETLB | HUGE_PAGE_SHIFT << MAP_HUGE_SHIFT;
	void *addr = mmap(NULL, len, prot, flags | huge, -1, 0);

	if (addr != MAP_FAILED)
		return addr;

	/* None is reserved: settle for transparent ones, or small pages. */
	addr = mmap(NULL, len, prot, flags, -1, 0);
	if (addr == MAP_FAILED)
		return NULL;
	(void) madvise(addr, len, MADV_HUGEPAGE);
	return addr;
}

static void chunk_release(const struct bufpool *pool, char *chunk)
{
	if (chunks_are_mapped(pool))
		munmap(chunk, chunk_len(pool));
	else
		free(chunk);
}

static char *chunk_acquire(const struct bufpool *pool)
{
	const struct bufpool_attr *attr = &pool->attr;
	size_t len = chunk_len(pool);
	char *chunk = chunks_are_mapped(pool) ? huge_pages_map(len) :
						aligned_alloc(attr->align, len);

	if (chunk && attr->chunk_alloc &&
	    attr->chunk_alloc(attr->context, chunk, len)) {
		chunk_release(pool, chunk);
		return NULL;
	}
	return chunk;
}

static size_t chunks_in_use(const struct bufpool *pool)
{
	return pool->count ? (pool->count - 1) / pool->attr.chunk_count + 1 : 0;
}

/* The table doubles, so it is full when its length is a power of two. */
static bool chunk_table_reserve(struct bufpool *pool, size_t used)
{
	char **chunks;

	if (used & (used - 1))
		return true;
	chunks = reallocarray(pool->chunks, MAX(2 * used, 1), sizeof(*chunks));
	if (chunks)
		pool->chunks = chunks;
	return chunks;
}

static void chunk_add_buffers(struct bufpool *pool, char *chunk, size_t count)
{
	/* Backwards, so that the buffers come out in the order of addresses. */
	for (size_t i = count; i--;) {
		char *buf = chunk + buffer_offset(pool, i);

		bufpool_header(buf)->index = pool->count + i;
		if (pool->attr.buf_init)
			pool->attr.buf_init(pool->attr.context, buf);
		if (pool->watched)
			poison_set(buf, pool->stride -
						sizeof(struct bufpool_header));
		bufpool_free(pool, buf);
	}
	pool->count += count;
}

void *bufpool_grow_and_alloc(struct bufpool *pool)
{
	size_t count = pool->attr.chunk_count, used = chunks_in_use(pool);

	if (pool->attr.max_count)
		count = MIN(count, pool->attr.max_count - pool->count);
	if (!count || !chunk_table_reserve(pool, used))
		return NULL;

	pool->chunks[used] = chunk_acquire(pool);
	if (!pool->chunks[used])
		return NULL;
	chunk_add_buffers(pool, pool->chunks[used], count);
	return bufpool_try(pool);
}

void *bufpool_at(const struct bufpool *pool, size_t index)
{
	size_t per_chunk = pool->attr.chunk_count;
	char *buf;

	if (index >= pool->count)
		return NULL;
	buf = pool->chunks[index / per_chunk] +
	      buffer_offset(pool, index % per_chunk);
	return bufpool_header(buf)->next == buf ? buf : NULL;
}

void bufpool_destroy(struct bufpool *pool)
{
	for (size_t i = chunks_in_use(pool); i--;) {
		if (pool->watched)
			poison_clear(pool->chunks[i], chunk_len(pool));
		if (pool->attr.chunk_free)
			pool->attr.chunk_free(pool->attr.context,
					      pool->chunks[i], chunk_len(pool));
		chunk_release(pool, pool->chunks[i]);
	}
	free(pool->chunks);
	*pool = (struct bufpool){0};
}
