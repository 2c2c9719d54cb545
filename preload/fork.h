/* SPDX-License-Identifier: BSD-2-Clause */
/* Gives a forked child a private copy of the buffers in the segments. */
#ifndef PRELOAD_FORK_H
#define PRELOAD_FORK_H

#include <stdbool.h>

/* Registers the fork handlers, once. False if that failed. */
bool fork_watch(void);

#endif
