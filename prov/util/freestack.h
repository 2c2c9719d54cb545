/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A stack of free indices, for one thread at a time. It holds no pointer, so
 * it works at any mapping address.
 */
#ifndef UTIL_FREESTACK_H
#define UTIL_FREESTACK_H

#include <assert.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct freestack {
	uint32_t capacity;
	uint32_t depth;
	int32_t items[];
};

static inline size_t freestack_size(size_t count)
{
	return sizeof(struct freestack) + count * sizeof(int32_t);
}

static inline bool freestack_empty(const struct freestack *stack)
{
	return !stack->depth;
}

static inline void freestack_push(struct freestack *stack, int index)
{
	assert(stack->depth < stack->capacity);
	stack->items[stack->depth++] = index;
}

/* Returns -1 if the stack is empty. */
static inline int freestack_pop(struct freestack *stack)
{
	return stack->depth ? stack->items[--stack->depth] : -1;
}

/* Fills freestack_size(count) bytes with a stack that pops 0, 1, 2... */
static inline void freestack_init(struct freestack *stack, size_t count)
{
	stack->capacity = (uint32_t) count;
	stack->depth = 0;
	while (count--)
		freestack_push(stack, (int) count);
}

#endif
