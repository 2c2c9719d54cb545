/* SPDX-License-Identifier: BSD-2-Clause */
#include "bench/pattern.h"

#define WORD sizeof(uint64_t)

static uint64_t pattern_word(size_t offset, uint64_t seed)
{
	return (offset + seed + 1) * 0x9e3779b97f4a7c15;
}

void pattern_fill(char *buffer, size_t size, uint64_t seed)
{
	uint64_t word;
	size_t at = 0;

	for (; at + WORD <= size; at += WORD) {
		word = pattern_word(at, seed);
		memcpy(buffer + at, &word, WORD);
	}
	word = pattern_word(at, seed);
	memcpy(buffer + at, &word, size - at);
}

bool pattern_check(const char *buffer, size_t size, uint64_t seed)
{
	uint64_t word, wrong = 0;
	size_t at = 0;

	for (; at + WORD <= size; at += WORD) {
		memcpy(&word, buffer + at, WORD);
		wrong |= word ^ pattern_word(at, seed);
	}
	word = pattern_word(at, seed);
	return !wrong && !memcmp(buffer + at, &word, size - at);
}
