/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef TESTS_FUZZ_H
#define TESTS_FUZZ_H

/*
 * A target is a file here that defines fuzz_one(), and a line in
 * tests/checks.include. It runs under libFuzzer, ASan and UBSan, with its
 * sockets in a private directory. A log line that is not plain text fails it.
 */

#include <stddef.h>
#include <stdint.h>

#include "../rig.h"

/* What is left of an input. Past its end, everything reads as zero. */
struct fuzz_input {
	const uint8_t *at;
	size_t left;
};

void fuzz_one(struct fuzz_input *input);

void fuzz_read(struct fuzz_input *input, void *to, size_t len);
uint8_t fuzz_byte(struct fuzz_input *input);

/* Any number, but mostly a small one or one near a power of two. */
uint64_t fuzz_number(struct fuzz_input *input);

/* The text up to the next NUL, in a block of just that size, to be freed. */
char *fuzz_string(struct fuzz_input *input);

/* Spends the rest on stretches that begin within len. Needs twice that room. */
void fuzz_damage(struct fuzz_input *input, uint8_t *bytes, size_t len);

/* How many descriptors are open, of the few low ones that a target uses. */
int fuzz_count_fds(void);

#endif
