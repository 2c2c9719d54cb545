/* SPDX-License-Identifier: BSD-2-Clause */
#include "util/bufpool.h"

#include <stdalign.h>
#include <stdint.h>
#include <stdlib.h>

#define DEFAULT_CHUNK_COUNT 64

#define ALIGN alignof(max_align_t)

void bufpool_init(struct bufpool *pool, const struct bufpool_attr *attr)
{
	*pool = (struct bufpool){
		.attr = *attr,
		.stride = align_up(attr->size + sizeof(struct bufpool_header),
				   ALIGN),
		.watched = poison_is_watched(),
	};
	pool->attr.chunk_count = MIN(attr->chunk_count ?: DEFAULT_CHUNK_COUNT,
				     attr->max_count ?: SIZE_MAX);
}

static size_t buffer_offset(const struct bufpool *pool, size_t position)
{
	return align_up(sizeof(struct bufpool_header), ALIGN) +
	       position * pool->stride;
}

static size_t chunk_len(const struct bufpool *pool)
{
	return buffer_offset(pool, pool->attr.chunk_count);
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

	pool->chunks[used] = malloc(chunk_len(pool));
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
		free(pool->chunks[i]);
	}
	free(pool->chunks);
	*pool = (struct bufpool){0};
}
