/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * An arena divides a segment into units. A block is a run of units that holds
 * equal buffers: many of a bucket's size, or a single longer one. A very long
 * or shared buffer has an arena to itself, whose one unit is the segment.
 */
#include "mem/heap/heap.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "base/fd.h"
#include "util/list.h"

#define UNIT ((size_t) 64 * 1024)
#define BUCKETS 10 /* a cache line, doubled up to half a unit */

/* Huge pages are all taken at once, so their arenas are the smaller. */
#define ARENA_SIZE ((size_t) 64 << 20)
#define HUGE_ARENA_SIZE ((size_t) 8 << 20)

struct block {
	struct dlist entry; /* in its bucket, while it has room */
	struct smr_arena *arena;
	char *start;
	size_t size; /* of each buffer */
	uint32_t capacity;
	uint32_t used;
	uint64_t taken[UNIT / CACHE_LINE / 64];
};

struct smr_arena {
	struct dlist entry;
	struct smr_segment *segment;
	struct smr_share *share;
	uint64_t wishes;
	size_t buffers;
	size_t unit;
	size_t unit_count;
	size_t free_units;
	struct dlist buckets[BUCKETS];
	struct block *blocks[]; /* by unit; NULL where it is free */
};

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct dlist arenas = {&arenas, &arenas};
static size_t buffer_count, used_bytes;

static void take_lock(void)
{
	pthread_mutex_lock(&mutex);
}

static void unlock(void)
{
	pthread_mutex_unlock(&mutex);
}

static size_t units_for(const struct smr_arena *arena, size_t len)
{
	return (len - 1) / arena->unit + 1;
}

static void arena_forget(struct smr_arena *arena)
{
	for (size_t unit = 0; unit < arena->unit_count;) {
		struct block *block = arena->blocks[unit];

		unit += block ? units_for(arena, block->size) : 1;
		free(block);
	}
	dlist_remove(&arena->entry);
	free(arena);
}

static void start_over_in_child(void)
{
	dlist_foreach(&arenas, struct smr_arena, arena, entry)
		arena_forget(arena);
	buffer_count = used_bytes = 0;
	unlock();
}

static void watch_forks(void)
{
	/* Register fd.c's fork handlers first: its lock nests in ours. */
	smr_fork_depth();
	pthread_atfork(take_lock, unlock, start_over_in_child);
}

static void lock(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, watch_forks);
	take_lock();
}

static struct smr_arena *arena_create(struct smr_segment *segment, size_t unit,
				      uint64_t wishes)
{
	size_t count = segment->len / unit;
	struct smr_arena *arena =
		calloc(1, sizeof(*arena) + count * sizeof(struct block *));

	if (!arena)
		return NULL;
	arena->segment = smr_segment_hold(segment->base, 0);
	arena->wishes = wishes;
	arena->unit = unit;
	arena->unit_count = arena->free_units = count;
	for (int i = 0; i < BUCKETS; i++)
		dlist_init(&arena->buckets[i]);
	dlist_append(&arenas, &arena->entry);
	segment->arena = arena;
	return arena;
}

/* Returns the segment, so that its slow release can happen unlocked. */
static struct smr_segment *arena_destroy(struct smr_arena *arena)
{
	struct smr_segment *segment = arena->segment;

	segment->arena = NULL;
	arena_forget(arena);
	return segment;
}

static struct dlist *bucket_of(struct smr_arena *arena, size_t size)
{
	return &arena->buckets[__builtin_ctzl(size / CACHE_LINE)];
}

static void block_mark(struct block *block, struct block *mark)
{
	struct smr_arena *arena = block->arena;
	size_t first = (block->start - arena->segment->base) / arena->unit;
	size_t count = units_for(arena, block->size);

	for (size_t unit = first; unit < first + count; unit++)
		arena->blocks[unit] = mark;
	arena->free_units += mark ? -count : count;
}

static struct block *block_create(struct smr_arena *arena, char *start,
				  size_t size, size_t capacity)
{
	struct block *block = malloc(sizeof(*block));

	if (!block)
		return NULL;
	*block = (struct block){.arena = arena,
				.start = start,
				.size = size,
				.capacity = (uint32_t) capacity};
	dlist_init(&block->entry);
	if (capacity > 1)
		dlist_append(bucket_of(arena, size), &block->entry);
	block_mark(block, block);
	return block;
}

static void block_destroy(struct block *block)
{
	smr_segment_decommit(block->arena->segment, block->start,
			     block->size * block->capacity);
	block_mark(block, NULL);
	dlist_remove(&block->entry);
	free(block);
}

static void *block_take(struct block *block)
{
	size_t word = 0, bit;

	while (block->taken[word] == UINT64_MAX)
		word++;
	bit = __builtin_ctzll(~block->taken[word]);
	block->taken[word] |= UINT64_C(1) << bit;
	if (++block->used == block->capacity)
		dlist_detach(&block->entry);
	block->arena->buffers++;
	buffer_count++;
	used_bytes += block->size;
	return block->start + (64 * word + bit) * block->size;
}

/* Keeps a bucket's last block, so that repeated alloc and free is cheap. */
static void block_give(struct block *block, size_t index)
{
	struct dlist *entry = &block->entry;

	block->taken[index / 64] &= ~(UINT64_C(1) << index % 64);
	if (block->used-- == block->capacity && block->capacity > 1)
		dlist_append(bucket_of(block->arena, block->size), entry);
	buffer_count--;
	used_bytes -= block->size;
	if (--block->arena->buffers && !block->used &&
	    (block->capacity == 1 || entry->next != entry->prev))
		block_destroy(block);
}

static char *first_fit(const struct smr_arena *arena, size_t count)
{
	size_t run = 0;

	if (arena->free_units < count)
		return NULL;
	for (size_t unit = 0; unit < arena->unit_count; unit++) {
		run = arena->blocks[unit] ? 0 : run + 1;
		if (run == count)
			return arena->segment->base + (unit + 1 - run) * UNIT;
	}
	return NULL;
}

/* -ENOSPC if the arena has no room. */
static int arena_alloc(struct smr_arena *arena, size_t size, void **buf)
{
	size_t len = MAX(size, UNIT);
	struct block *block;
	char *start;
	int err;

	if (size < UNIT && !dlist_empty(bucket_of(arena, size))) {
		*buf = block_take(dlist_first(bucket_of(arena, size),
					      struct block, entry));
		return 0;
	}
	start = first_fit(arena, len / UNIT);
	if (!start)
		return -ENOSPC;
	err = smr_segment_commit(arena->segment, start, len);
	block = err ? NULL : block_create(arena, start, size, len / size);
	if (!block) {
		smr_segment_decommit(arena->segment, start, len);
		return err ? err : -ENOMEM;
	}
	*buf = block_take(block);
	return 0;
}

static size_t arena_size(uint64_t wishes)
{
	return wishes & FI_SMR_HUGE ? HUGE_ARENA_SIZE : ARENA_SIZE;
}

static int alloc_in_new_arena(size_t size, uint64_t wishes, void **buf)
{
	struct smr_segment *segment;
	struct smr_arena *arena;
	int err =
		smr_segment_create(arena_size(wishes), UNIT, wishes, &segment);

	if (err)
		return err;
	arena = arena_create(segment, UNIT, wishes);
	smr_segment_release(segment);
	if (!arena)
		return -ENOMEM;
	err = arena_alloc(arena, size, buf);
	if (err)
		smr_segment_release(arena_destroy(arena));
	return err;
}

static int alloc_in_arenas(size_t size, uint64_t wishes, void **buf)
{
	dlist_foreach(&arenas, struct smr_arena, arena, entry) {
		int err = arena->wishes == wishes ?
				  arena_alloc(arena, size, buf) :
				  -ENOSPC;

		if (err != -ENOSPC)
			return err;
	}
	return alloc_in_new_arena(size, wishes, buf);
}

int smr_heap_create_segment(size_t len, size_t align, uint64_t flags,
			    struct smr_segment **segment)
{
	int err = smr_segment_create(len, align, flags, segment);

	if (err)
		return err;
	err = smr_segment_commit(*segment, (*segment)->base, len);
	if (err)
		smr_segment_release(*segment);
	return err;
}

static int adopt(struct smr_segment *segment, size_t len, uint64_t wishes,
		 struct smr_share *share)
{
	struct block *block = NULL;
	struct smr_arena *arena;

	lock();
	arena = arena_create(segment, segment->len, wishes);
	if (arena)
		block = block_create(arena, segment->base, len, 1);
	if (block) {
		arena->share = share;
		block_take(block);
	} else if (arena) {
		smr_segment_release(arena_destroy(arena));
	}
	unlock();
	return block ? 0 : -ENOMEM;
}

int smr_heap_adopt(struct smr_segment *segment, size_t len,
		   struct smr_share *share)
{
	return adopt(segment, len, FI_SMR_SHARED, share);
}

static int alloc_alone(size_t size, size_t align, uint64_t wishes, void **buf)
{
	struct smr_segment *segment;
	int err = smr_heap_create_segment(size, align, wishes, &segment);

	if (err)
		return err;
	err = adopt(segment, size, wishes, NULL);
	if (!err)
		*buf = segment->base;
	smr_segment_release(segment);
	return err;
}

/* Below a unit it is a power of two, so a buffer is aligned to its size. */
static size_t size_for(size_t len, size_t align)
{
	size_t size = CACHE_LINE;

	if (len > UNIT || align > UNIT)
		return align_up(len, UNIT);
	while (size < MAX(len, align))
		size *= 2;
	return size;
}

int smr_heap_alloc(size_t len, size_t align, uint64_t flags, void **buf)
{
	size_t size = size_for(len, align);
	int err;

	if (size > arena_size(flags) / 2 || align > UNIT)
		return alloc_alone(size, align, flags, buf);
	lock();
	err = alloc_in_arenas(size, flags, buf);
	unlock();
	return err;
}

/* The block in which a live buffer has the address, or NULL. */
static struct block *locate(const void *addr, size_t *index)
{
	struct smr_segment *segment = smr_segment_hold(addr, 0);
	struct smr_arena *arena = segment ? segment->arena : NULL;
	struct block *block = NULL;
	const char *at = addr;

	if (arena)
		block = arena->blocks[(at - segment->base) / arena->unit];
	smr_segment_release(segment);
	if (!block)
		return NULL;
	*index = (at - block->start) / block->size;
	if (*index >= block->capacity)
		return NULL;
	return block->taken[*index / 64] >> *index % 64 & 1 ? block : NULL;
}

int smr_heap_free(void *buf, struct smr_share **share)
{
	struct smr_segment *emptied = NULL;
	struct smr_arena *arena;
	struct block *block;
	size_t index;

	lock();
	block = locate(buf, &index);
	if (!block || buf != block->start + index * block->size) {
		unlock();
		return -EINVAL;
	}
	arena = block->arena;
	*share = arena->share;
	block_give(block, index);
	if (!arena->buffers)
		emptied = arena_destroy(arena);
	unlock();
	smr_segment_release(emptied);
	return 0;
}

int smr_heap_find(const void *addr, struct smr_buffer *buffer)
{
	struct block *block;
	size_t index;

	lock();
	block = locate(addr, &index);
	if (block) {
		const struct smr_segment *segment = block->arena->segment;

		*buffer = (struct smr_buffer){
			.info = {.buf = block->start + index * block->size,
				 .len = block->size,
				 .segment = segment->base,
				 .segment_len = segment->len,
				 .page_size = segment->page_size,
				 .flags = segment->flags},
			.wishes = block->arena->wishes,
			.share = block->arena->share,
		};
	}
	unlock();
	return block ? 0 : -EINVAL;
}

int smr_heap_realloc(size_t len, size_t align, void **buf)
{
	struct smr_buffer old;
	void *moved;
	int err = smr_heap_find(*buf, &old);

	if (err || old.info.buf != *buf)
		return -EINVAL;
	if (old.share)
		return -EOPNOTSUPP;
	if (len <= old.info.len && size_for(len, align) > old.info.len / 2 &&
	    !(align && (uintptr_t) *buf % align))
		return 0;
	err = smr_heap_alloc(len, align, old.wishes, &moved);
	if (err)
		return err;
	memcpy(moved, *buf, MIN(len, old.info.len));
	smr_heap_free(*buf, &old.share);
	*buf = moved;
	return 0;
}

void smr_heap_count(struct fi_smr_heap_stats *stats)
{
	lock();
	stats->buffers = buffer_count;
	stats->used_bytes = used_bytes;
	smr_segments_count(stats);
	unlock();
}
