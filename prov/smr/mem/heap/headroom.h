/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef SMR_MEM_HEAP_HEADROOM_H
#define SMR_MEM_HEAP_HEADROOM_H

/*
 * How much memory is left. The kernel kills a process when it runs out, so the
 * heap checks first, as does an endpoint flooded with unexpected messages.
 */

#include <stdbool.h>
#include <stddef.h>

/*
 * The bytes that the machine and this process's control groups have left.
 * Root precedes /proc and /sys, and is "" outside of tests.
 */
size_t smr_headroom(const char *root);

/* Whether len more bytes fit. Small requests are checked a batch at a time. */
bool smr_headroom_allows(size_t len);

#endif
