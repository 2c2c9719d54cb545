/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef SMR_BASE_HUGE_H
#define SMR_BASE_HUGE_H

/* Files on hugetlb pages, which come from a pool that root has reserved. */

#include <stddef.h>

/*
 * Opens a nameless file of at least *size bytes, with all its pages in place,
 * and updates the size. The pages have 2^bits bytes; 0 leaves the choice to
 * FI_SMR_HUGEPAGES, then to the kernel. The first failure in a process logs
 * that ordinary pages will be used.
 */
int smr_huge_create(const char *label, unsigned bits, size_t *size);

/* The unit in which a file can be mapped. */
size_t smr_file_page_size(int fd);

#endif
