/* SPDX-License-Identifier: BSD-2-Clause */
/* What the tests of the preloaded library, smr-heap(7), share. */
#ifndef FT_PRELOADED_H
#define FT_PRELOADED_H

#include <errno.h>
#include <malloc.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "harness/child.h"
#include "harness/harness.h"
#include "harness/observe.h"
#include "harness/sandbox.h"

#define KIB ((size_t) 1 << 10)
#define MIB ((size_t) 1 << 20)
#define PAGE ((size_t) getpagesize())

/* Starts the program again under the library, unless it is there already. */
void preload(char **argv);

#define PRELOADED_MAIN(cases)                                       \
	int main(int argc, char **argv)                             \
	{                                                           \
		preload(argv);                                      \
		return ft_main(argc, argv, cases, FT_COUNT(cases)); \
	}

/* Whether one of the library's files is mapped at the address. */
bool is_served(const void *addr);

/* Whether the mapping at the address has a flag of smaps, such as "hg". */
bool has_vm_flag(const void *addr, const char *flag);

/* A buffer from malloc that the library must have served, after ft_fill(). */
char *served_payload(size_t len, uint64_t seed);

/* How many of the library's files are open, and the KiB that they hold. */
int open_files(void);
long held_kib(void);

/* Closes those files as a daemon would, and puts others at their numbers. */
void replace_descriptors(void);

/* Those others must still be open and untouched. */
void check_replacements(void);

bool is_zero(const void *buf, size_t len);

#endif
