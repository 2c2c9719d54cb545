/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The allocator of large buffers. It divides the segments into runs of whole
 * pages, so every buffer starts on a page. Its records are in private memory,
 * where neither a peer nor an overrun reaches them. Any thread may call it, and
 * it leaves errno alone.
 */
#ifndef PRELOAD_RUNS_H
#define PRELOAD_RUNS_H

#include "segments.h"

/* From now on, buffers of up to this length are served. */
void runs_serve(size_t longest);

/* NULL if the usual allocator should serve. Align is 0 or a power of two. */
void *runs_alloc(size_t len, size_t align, bool zeroed);

/* These end the process if buf is not a live buffer of the segment. */
void runs_free(struct segment *segment, void *buf);
size_t runs_len(struct segment *segment, const void *buf);

/* Changes a buffer's length without moving it, if there is room. */
bool runs_resize(struct segment *segment, void *buf, size_t len);

/* Gives all freed pages back to the system. False if there were none. */
bool runs_trim(void);

/* While it is paused, the allocator hands out no memory and adds no segment. */
void runs_pause(bool on);

/* Calls visit for each stretch of live buffers. False as soon as a visit is. */
bool runs_visit(struct segment *segment,
		bool (*visit)(const struct range *range));

/* The pages of a live buffer that are within reach of an address in it. */
struct range runs_around(struct segment *segment, char *addr, size_t reach);

/* In a forked child: forgets the free runs, which were the parent's. */
void runs_start_over(void);

#endif
