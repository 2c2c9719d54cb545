/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What the preloaded library of smr-heap(7) tells the plugin about the memory
 * that malloc has served. The library defines the one symbol below, and the
 * plugin refers to it weakly, so it is NULL in a process without the library.
 * Any change to this file needs a new name for the symbol.
 */
#ifndef SMR_MEM_HEAP_PRELOAD_H
#define SMR_MEM_HEAP_PRELOAD_H

#include <stdbool.h>
#include <stddef.h>
#include <sys/uio.h>

/* Any thread may make these calls. None takes a lock. */
struct smr_preload {
	/* Whether the range is all in one segment, and its file backs it. */
	bool (*has)(const void *addr, size_t len);

	/*
	 * For an address that it has: gives the range of the segment, and a new
	 * descriptor of its file, or -1 and errno. A segment never moves, and
	 * lasts as long as the process.
	 */
	int (*open)(const void *addr, struct iovec *segment);

	/* Whether the range is the library's, even if peers cannot map it. */
	bool (*owns)(const void *addr, size_t len);
};

extern const struct smr_preload smr_preload_v1
	__attribute__((weak, visibility("default")));

#endif
