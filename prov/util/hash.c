/* SPDX-License-Identifier: BSD-2-Clause */
#include "util/hash.h"

#include <stdlib.h>
#include <string.h>

#include "util/compiler.h"

/* A table this small stays one chain, and allocates nothing. */
#define SMALL_COUNT 4

static struct hash_node **bucket_of(struct hash_table *table, uint64_t hash)
{
	return table->buckets ? &table->buckets[hash & table->mask] :
				&table->only_bucket;
}

static void chain_push(struct hash_node **bucket, struct hash_node *node)
{
	node->next = *bucket;
	node->link = bucket;
	if (node->next)
		node->next->link = &node->next;
	*bucket = node;
}

static struct hash_node *chain_find(struct hash_node *node, uint64_t hash)
{
	while (node && node->hash != hash)
		node = node->next;
	return node;
}

static void table_grow(struct hash_table *table)
{
	size_t size = 2 * (table->mask + 1);
	struct hash_node **buckets, *node, *next;

	while (size < 2 * table->count)
		size *= 2;
	buckets = calloc(size, sizeof(struct hash_node *));
	if (!buckets)
		return;

	for (size_t i = 0; i <= table->mask; i++) {
		for (node = *bucket_of(table, i); node; node = next) {
			next = node->next;
			chain_push(&buckets[node->hash & (size - 1)], node);
		}
	}
	free(table->buckets);
	table->buckets = buckets;
	table->mask = size - 1;
}

void hash_destroy(struct hash_table *table)
{
	free(table->buckets);
	hash_init(table);
}

void hash_insert(struct hash_table *table, struct hash_node *node,
		 uint64_t hash)
{
	if (table->count > table->mask && table->count >= SMALL_COUNT)
		table_grow(table);
	node->hash = hash;
	chain_push(bucket_of(table, hash), node);
	table->count++;
}

void hash_remove(struct hash_table *table, struct hash_node *node)
{
	*node->link = node->next;
	if (node->next)
		node->next->link = node->link;
	table->count--;
}

struct hash_node *hash_first(const struct hash_table *table, uint64_t hash)
{
	return chain_find(*bucket_of((struct hash_table *) table, hash), hash);
}

struct hash_node *hash_next(const struct hash_node *node)
{
	return chain_find(node->next, node->hash);
}

uint64_t hash_bytes(const void *data, size_t len)
{
	uint64_t hash = hash_mix(len);

	for (size_t at = 0; at < len; at += sizeof(uint64_t)) {
		uint64_t word = 0;

		memcpy(&word, (const char *) data + at,
		       MIN(len - at, sizeof(word)));
		hash = hash_mix(hash ^ word);
	}
	return hash;
}
