/* SPDX-License-Identifier: BSD-2-Clause */
/* Gives a forked child a private copy of the buffers in the segments. */
#ifndef PRELOAD_FORK_H
#define PRELOAD_FORK_H

#include <stdbool.h>

/* Does so from now on. False if the fork handlers cannot be registered. */
bool fork_watch(void);

#endif
