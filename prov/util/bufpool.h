/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A growing pool of equal buffers, for one thread at a time. Buffers never
 * move.
 */
#ifndef UTIL_BUFPOOL_H
#define UTIL_BUFPOOL_H

#include <stdbool.h>

#include "util/compiler.h"
#include "util/poison.h"

struct bufpool_attr {
	size_t size;
	size_t chunk_count; /* buffers added at a time; 0 for a default */
	size_t max_count;   /* 0 for no cap */
};

/* Lies just below each buffer. */
struct bufpool_header {
	size_t index;
	void *next; /* the next free buffer, or this one while allocated */
};

struct bufpool {
	void *top;    /* the buffer freed last */
	bool watched; /* by ASan or Memcheck */
	size_t count; /* buffers, free or not */
	size_t stride;
	char **chunks;
	struct bufpool_attr attr;
};

/* Allocates nothing. */
void bufpool_init(struct bufpool *pool, const struct bufpool_attr *attr);

/* Also frees the buffers that are still allocated. */
void bufpool_destroy(struct bufpool *pool);

/* The slow half of bufpool_alloc. */
void *bufpool_grow_and_alloc(struct bufpool *pool);

/* The allocated buffer with this index, else NULL. Any number is safe. */
void *bufpool_at(const struct bufpool *pool, size_t index);

static ALWAYS_INLINE struct bufpool_header *bufpool_header(const void *buf)
{
	return (struct bufpool_header *) buf - 1;
}

/* A free buffer, or NULL if the pool would have to grow. Makes no call. */
static ALWAYS_INLINE void *bufpool_try(struct bufpool *pool)
{
	void *buf = pool->top;

	if (unlikely(!buf))
		return NULL;
	pool->top = bufpool_header(buf)->next;
	bufpool_header(buf)->next = buf;
	if (unlikely(pool->watched))
		poison_clear(buf, pool->attr.size);
	return buf;
}

/* NULL at the cap or without memory. */
static ALWAYS_INLINE void *bufpool_alloc(struct bufpool *pool)
{
	void *buf = bufpool_try(pool);

	return likely(buf) ? buf : bufpool_grow_and_alloc(pool);
}

static ALWAYS_INLINE void bufpool_free(struct bufpool *pool, void *buf)
{
	if (unlikely(pool->watched))
		poison_set(buf, pool->attr.size);
	bufpool_header(buf)->next = pool->top;
	pool->top = buf;
}

static inline size_t bufpool_index(const struct bufpool *pool, const void *buf)
{
	return bufpool_header(buf)->index;
}

/* Whether it is the cap that makes the next allocation fail. */
static inline bool bufpool_at_cap(const struct bufpool *pool)
{
	return !pool->top && pool->attr.max_count &&
	       pool->count == pool->attr.max_count;
}

#endif
