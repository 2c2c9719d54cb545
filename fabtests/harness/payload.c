/* SPDX-License-Identifier: BSD-2-Clause */
#include "payload.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>

#define BLANK 0xa5
#define GUARD_SIZE 64
#define GOLDEN_RATIO 0x9e3779b97f4a7c15ULL

struct block {
	LIST_ENTRY(block) link;
	size_t len;
	_Alignas(16) unsigned char guard[GUARD_SIZE];
	/* The buffer and a second guard follow. */
};

static LIST_HEAD(, block) blocks;
static pthread_mutex_t blocks_lock = PTHREAD_MUTEX_INITIALIZER;

uint64_t ft_random(uint64_t *state)
{
	uint64_t value = *state += GOLDEN_RATIO;

	value = (value ^ value >> 32) * GOLDEN_RATIO;
	value = (value ^ value >> 29) * GOLDEN_RATIO;
	return value ^ value >> 32;
}

void ft_fill(void *buf, size_t len, uint64_t seed)
{
	uint64_t word = ft_random(&seed);
	char *at = buf;

	for (; len >= sizeof(word); len -= sizeof(word), at += sizeof(word)) {
		memcpy(at, &word, sizeof(word));
		word += GOLDEN_RATIO;
	}
	if (len)
		memcpy(at, &word, len);
}

void ft_payload_verify(const void *buf, size_t len, uint64_t seed)
{
	const unsigned char *got = buf;
	uint64_t word = ft_random(&seed);
	size_t at = 0;

	while (len - at >= sizeof(word) &&
	       !memcmp(got + at, &word, sizeof(word))) {
		at += sizeof(word);
		word += GOLDEN_RATIO;
	}
	for (unsigned char *want = (void *) &word; at < len; at++, want++)
		if (got[at] != *want)
			ft_fail("byte %zu of %zu is %#x%s, not %#x", at, len,
				got[at], got[at] == BLANK ? " (blank)" : "",
				*want);
}

void ft_blank(void *buf, size_t len)
{
	memset(buf, BLANK, len);
}

static void require_blank(const unsigned char *buf, size_t len,
			  const char *what)
{
	if (!len || (*buf == BLANK && !memcmp(buf, buf + 1, len - 1)))
		return;
	for (size_t at = 0; at < len; at++)
		if (buf[at] != BLANK)
			ft_fail("byte %zu of %s was overwritten", at, what);
}

void ft_payload_verify_blank(const void *buf, size_t len)
{
	require_blank(buf, len, "a blank range");
}

void *ft_alloc(size_t len)
{
	struct block *block = malloc(sizeof(*block) + len + GUARD_SIZE);

	if (!block)
		ft_fail("no memory for a buffer of %zu bytes", len);
	block->len = len;
	ft_blank(block->guard, GUARD_SIZE);
	ft_blank(block + 1, len + GUARD_SIZE);
	pthread_mutex_lock(&blocks_lock);
	LIST_INSERT_HEAD(&blocks, block, link);
	pthread_mutex_unlock(&blocks_lock);
	return block + 1;
}

void *ft_payload(size_t len, uint64_t seed)
{
	void *buf = ft_alloc(len);

	ft_fill(buf, len, seed);
	return buf;
}

void ft_payload_free(void *buf)
{
	struct block *block = (struct block *) buf - 1;

	require_blank(block->guard, GUARD_SIZE, "the guard before a buffer");
	require_blank((unsigned char *) buf + block->len, GUARD_SIZE,
		      "the guard after a buffer");
	pthread_mutex_lock(&blocks_lock);
	LIST_REMOVE(block, link);
	pthread_mutex_unlock(&blocks_lock);
	free(block);
}

void ft_free_all(void)
{
	for (struct block *block = LIST_FIRST(&blocks), *next; block;
	     block = next) {
		next = LIST_NEXT(block, link);
		ft_payload_free(block + 1);
	}
}
