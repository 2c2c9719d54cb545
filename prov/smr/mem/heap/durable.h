/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef SMR_MEM_HEAP_DURABLE_H
#define SMR_MEM_HEAP_DURABLE_H

/* Memory whose contents can be made to survive a loss of power. */

#include <stdio.h>

#include "mem/iov.h"

/* From least to most capable: a vector is as capable as its weakest part. */
enum smr_durability {
	SMR_VOLATILE,
	SMR_DURABLE_BY_MSYNC, /* a shared mapping of a file on storage */
	SMR_DURABLE_BY_CACHE, /* a MAP_SYNC one, of persistent memory */
};

enum smr_durability smr_durability_of(const struct iov_list *list);

/* The same for one range, from text in the format of /proc/self/smaps. */
enum smr_durability smr_durability_in(FILE *smaps, const struct iovec *range);

/* Returns once the bytes are durable, or gives a negative errno. */
int smr_durable_flush(const struct iov_list *list, enum smr_durability how);

#endif
