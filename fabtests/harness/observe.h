/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef FT_OBSERVE_H
#define FT_OBSERVE_H

/* What a rank can see of itself: the provider's warnings, and its resources. */
#include <stddef.h>

#include "check.h"

#define FT_SANITIZED (FT_ADDRESS_SANITIZER || FT_THREAD_SANITIZER)

/* From now on the provider's warnings are kept instead of printed. */
void ft_keep_warnings(void);
void ft_forget_warnings(void);

/* How many kept warnings contain the text. */
size_t ft_warnings(const char *text);

/* The number after a label such as "VmPTE:" in a file; "" reads the first. */
long ft_read_number(const char *path, const char *label);
#define ft_status_kib(label) ft_read_number("/proc/self/status", label)

size_t ft_open_fds(void);

/* The KiB that exist of the shared memory files that this rank holds open. */
long ft_memfd_kib(void);

#endif
