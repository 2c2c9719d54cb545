/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef SMR_MEM_SHARING_H
#define SMR_MEM_SHARING_H

#include <stdbool.h>
#include <sys/uio.h>

/*
 * Whether another process may change any of this memory through a mapping of
 * its own. It reads /proc, so the answer is worth keeping.
 */
bool smr_range_is_shared(const struct iovec *range);

#endif
