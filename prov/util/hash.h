/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * An intrusive chained hash table. The caller hashes and compares keys. A
 * zeroed table is empty; one that holds nodes must not be moved.
 */
#ifndef UTIL_HASH_H
#define UTIL_HASH_H

#include <stddef.h>
#include <stdint.h>

struct hash_node {
	struct hash_node *next;
	struct hash_node **link; /* the pointer that leads here */
	uint64_t hash;
};

struct hash_table {
	struct hash_node **buckets;    /* NULL until the table first grows */
	struct hash_node *only_bucket; /* serves until then */
	size_t mask;
	size_t count;
};

static inline void hash_init(struct hash_table *table)
{
	*table = (struct hash_table){0};
}

/* Forgets the nodes without touching them, and leaves an empty table. */
void hash_destroy(struct hash_table *table);

/* Cannot fail: without memory to grow, the chains get longer. */
void hash_insert(struct hash_table *table, struct hash_node *node,
		 uint64_t hash);
void hash_remove(struct hash_table *table, struct hash_node *node);

/* These visit the nodes that have one hash, in no particular order. */
struct hash_node *hash_first(const struct hash_table *table, uint64_t hash);
struct hash_node *hash_next(const struct hash_node *node);

uint64_t hash_bytes(const void *data, size_t len);

/* A bijection in which every bit affects all others (SplitMix64's). */
static inline uint64_t hash_mix(uint64_t value)
{
	value = (value ^ value >> 30) * 0xbf58476d1ce4e5b9;
	value = (value ^ value >> 27) * 0x94d049bb133111eb;
	return value ^ value >> 31;
}

#endif
