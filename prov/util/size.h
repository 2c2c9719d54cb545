/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef UTIL_SIZE_H
#define UTIL_SIZE_H

#include <stdbool.h>
#include <stddef.h>

/* Reads a size such as 512, 64k or 4MiB. The units are powers of 1024. */
bool size_parse(const char *text, size_t *size);

#endif
