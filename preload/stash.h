/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The last few short buffers that each thread has freed. Threads that allocate
 * scratch space in a loop find it here, and so do not queue for the allocator's
 * lock. To the allocator, a stashed buffer is still in use.
 */
#ifndef PRELOAD_STASH_H
#define PRELOAD_STASH_H

#include <stddef.h>

#define STASH_LONGEST ((size_t) 256 << 10)

/* Keeps a buffer. Gives the one that it displaces, or NULL. */
void *stash_put(void *buf, size_t pages);

/* A buffer of exactly that length, or NULL. */
void *stash_take(size_t pages);

/* Takes every thread's buffers, and passes each to release. */
void stash_empty(void (*release)(void *buf));

#endif
