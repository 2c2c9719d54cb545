/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The files that malloc's large buffers lie in. Each is mapped once and stays,
 * and each is at least as long as all before it together. So the process has
 * few descriptors, a peer has few mappings, and a search needs no lock.
 */
#ifndef PRELOAD_SEGMENTS_H
#define PRELOAD_SEGMENTS_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#define SEGMENTS_MAX 32

/*
 * A page's mark says what the program has done to it, and is 0 if nothing. The
 * low bits tell how its protection differs from PROT_READ | PROT_WRITE.
 */
#define MARK_PROTECTION 7
#define MARK_PRIVATE 8 /* the file no longer backs it */

struct run;

struct segment {
	char *base;
	size_t len;
	struct run *runs;	/* one for each page */
	_Atomic uint8_t *marks; /* likewise */
	char *snapshot;		/* during a fork */
	dev_t device;
	ino_t inode;
	int fd;
	bool is_inherited; /* from a parent, and so ordinary private memory */

	/* Relaxed: each is set once, and is a hint to any other thread. */
	_Atomic bool has_marks;
	_Atomic bool is_closed; /* the program has closed the descriptor */
};

/* Whole pages of one segment. */
struct range {
	struct segment *segment;
	char *start;
	char *end;
};

extern __attribute__((visibility("hidden"))) unsigned page_shift;

static inline size_t page_size(void)
{
	return (size_t) 1 << page_shift;
}

static inline size_t page_index(const struct segment *segment, const void *addr)
{
	return (size_t) ((const char *) addr - segment->base) >> page_shift;
}

static inline size_t range_len(const struct range *range)
{
	return (size_t) (range->end - range->start);
}

/*
 * Adds a segment of at least len bytes, with run_size zeroed bytes for each of
 * its pages. NULL if it cannot. One thread at a time may call it.
 */
struct segment *segment_create(size_t len, size_t run_size);

/* NULL beyond the last. */
struct segment *segment_at(size_t index);
struct segment *segment_of(const void *addr);

/* The descriptor, or -1 if its number no longer leads to the file. */
int segment_fd(struct segment *segment);

/* Maps the file over the range, readable, writable and unmarked. */
bool segment_remap(const struct range *range);

/* Zeroed private memory that takes no room until it is touched, or NULL. */
void *map_blank(size_t len);

/* Sets the bits under the mask in the mark of each page. */
void marks_set(const struct range *range, unsigned mask, unsigned bits);
bool marks_any(const struct range *range, unsigned mask);

/* Takes the leading pages with one mark off rest, and gives that mark. */
unsigned marks_split(struct range *rest, struct range *first);

#endif
