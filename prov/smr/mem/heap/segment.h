/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef SMR_MEM_HEAP_SEGMENT_H
#define SMR_MEM_HEAP_SEGMENT_H

/*
 * A segment is one mapped file of the process's heap. Any thread finds it from
 * an address, and peers learn from the segment table whether it still exists.
 *
 * A forked child has no segments: they are not mapped there.
 */

#include <rdma/fi_ext_smr.h>
#include <stdatomic.h>
#include <stdbool.h>

#include "mem/heap/preload.h"
#include "mem/iov.h"

/* The segment table: a shared array of each slot's serial number, or 0. */
#define SMR_SEGMENTS_MAX 65536
#define SMR_SEGMENT_TABLE_SIZE (SMR_SEGMENTS_MAX * sizeof(uint64_t))

struct smr_arena;

struct smr_segment {
	char *base;
	size_t len; /* a whole number of pages */
	size_t page_size;
	uint64_t flags; /* as fi_smr_buffer_info reports them */
	uint64_t serial;
	uint32_t slot;
	int fd;
	bool is_preloaded;	 /* mapped by the library of smr-heap(7) */
	size_t refs;		 /* under the table's lock */
	struct smr_arena *arena; /* under the allocator's */
};

/* These give one reference. The pages of an ordinary file are not committed. */
int smr_segment_create(size_t len, size_t align, uint64_t flags,
		       struct smr_segment **segment);

/* Takes over fd, even if it fails. */
int smr_segment_adopt(int fd, size_t len, size_t align, uint64_t flags,
		      struct smr_segment **segment);

/* A reference to the segment that has all of the range, or NULL. */
struct smr_segment *smr_segment_hold(const void *addr, size_t len);
void smr_segment_release(struct smr_segment *segment); /* NULL is allowed */

/* Gives a range its memory now, so that no later access can fail. */
int smr_segment_commit(struct smr_segment *segment, char *at, size_t len);
void smr_segment_decommit(struct smr_segment *segment, char *at, size_t len);

/* Valid while a segment is held. */
int smr_segment_table_fd(void);

void smr_segments_count(struct fi_smr_heap_stats *stats);

/* Maps a file so that no forked child has it. Align may be 0. */
int smr_map_unforked(int fd, size_t len, size_t align, bool writable,
		     void **at);

extern _Atomic size_t smr_segment_count;
bool smr_segments_cover(const struct iov_list *list);

/* Whether each piece lies in a segment. Cheap in a process with none. */
static inline bool smr_heap_has(const struct iov_list *list)
{
	/* Relaxed: the application orders an allocation before its use. */
	return unlikely(&smr_preload_v1 ||
			atomic_load_explicit(&smr_segment_count,
					     memory_order_relaxed)) &&
	       smr_segments_cover(list);
}

/*
 * Whether malloc served it there. The program then asked for no method, and
 * data that it has just written may travel faster in two copies than in one.
 */
static inline bool smr_heap_is_from_malloc(const struct iov_list *list)
{
	return &smr_preload_v1 &&
	       smr_preload_v1.owns(list->iov[0].iov_base, list->iov[0].iov_len);
}

#endif
