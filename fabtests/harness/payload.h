/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef FT_PAYLOAD_H
#define FT_PAYLOAD_H

#include <stddef.h>
#include <stdint.h>

#include "check.h"

/*
 * A blank buffer between guard bytes. ft_free() checks the guards, as does the
 * end of the rank for buffers that were not freed.
 */
void *ft_alloc(size_t len);
#define ft_free(buf) FT_AT(ft_payload_free(buf))

/* Such a buffer, filled. */
void *ft_payload(size_t len, uint64_t seed);

/* Writes bytes that depend on the seed and on their position. */
void ft_fill(void *buf, size_t len, uint64_t seed);
void ft_blank(void *buf, size_t len);

#define ft_verify(buf, len, seed) FT_AT(ft_payload_verify(buf, len, seed))
#define ft_verify_blank(buf, len) FT_AT(ft_payload_verify_blank(buf, len))

/* The next number of the sequence that *state seeds. */
uint64_t ft_random(uint64_t *state);

void ft_payload_verify(const void *buf, size_t len, uint64_t seed);
void ft_payload_verify_blank(const void *buf, size_t len);
void ft_payload_free(void *buf);
void ft_free_all(void);

#endif
