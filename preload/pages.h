/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Does to a segment's pages what the kernel does by itself to private memory:
 * frees them, and copies them. Nothing here takes a lock.
 */
#ifndef PRELOAD_PAGES_H
#define PRELOAD_PAGES_H

#include "segments.h"

/* Gives the file's pages back to the system. They then read as zeros. */
bool pages_discard(const struct range *range);

/*
 * Copies what the file backs of the range into blank memory of its length.
 * Finding the file's next hole is slow, so calls for ascending ranges of one
 * segment share its offset in *hole, which starts as 0.
 */
bool pages_copy(const struct range *range, char *copy, off_t *hole);

/* Moves such a copy into the place of those pages, and protects it alike. */
bool pages_replace(const struct range *range, char *copy);

/* Turns the range into ordinary memory with the same contents. */
bool pages_make_private(const struct range *range);

#endif
