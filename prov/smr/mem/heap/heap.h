/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef SMR_MEM_HEAP_HEAP_H
#define SMR_MEM_HEAP_HEAP_H

/*
 * The allocator: one for the process, and thread-safe. Its records are all in
 * private memory, so neither a peer nor an overrun can damage them. Errors are
 * negative errnos, and -EINVAL means that an address is not a buffer's.
 */

#include "mem/heap/segment.h"

#define SMR_HEAP_LEN_MAX ((size_t) PTRDIFF_MAX / 2)
#define SMR_HEAP_ALIGN_MAX ((size_t) 1 << 30)

struct smr_share;

struct smr_buffer {
	struct fi_smr_buffer_info info;
	uint64_t wishes;	 /* the flags that it was allocated with */
	struct smr_share *share; /* NULL unless it is a shared buffer */
};

/* For private buffers. The caller has checked the arguments. */
int smr_heap_alloc(size_t len, size_t align, uint64_t flags, void **buf);
int smr_heap_realloc(size_t len, size_t align, void **buf);

/* A committed segment for one buffer. */
int smr_heap_create_segment(size_t len, size_t align, uint64_t flags,
			    struct smr_segment **segment);

/* Makes a buffer of a segment's first len bytes, with a reference to it. */
int smr_heap_adopt(struct smr_segment *segment, size_t len,
		   struct smr_share *share);

/* Gives the buffer's share, which the caller must end. */
int smr_heap_free(void *buf, struct smr_share **share);

/* Describes the buffer that has the address. */
int smr_heap_find(const void *addr, struct smr_buffer *buffer);

void smr_heap_count(struct fi_smr_heap_stats *stats);

#endif
