/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef SMR_BENCH_PATTERN_H
#define SMR_BENCH_PATTERN_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include "util/compiler.h"

/* Every byte depends on its offset and on the seed. */
void pattern_fill(char *buffer, size_t size, uint64_t seed);
bool pattern_check(const char *buffer, size_t size, uint64_t seed);

/* Fresh data: writes the start of every cache line's worth of the buffer. */
static inline void pattern_stamp(char *buffer, size_t size, uint64_t stamp)
{
	size_t at = 0;

	for (; at + sizeof(stamp) <= size; at += CACHE_LINE)
		memcpy(buffer + at, &stamp, sizeof(stamp));
	if (at < size)
		buffer[at] = (char) stamp;
}

static inline bool pattern_has_stamp(const char *buffer, size_t size,
				     uint64_t stamp)
{
	uint64_t word, wrong = 0;
	size_t at = 0;

	for (; at + sizeof(word) <= size; at += CACHE_LINE) {
		memcpy(&word, buffer + at, sizeof(word));
		wrong |= word ^ stamp;
	}
	return !wrong && (at >= size || buffer[at] == (char) stamp);
}

#endif
