/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef SMR_REGION_KEYS_H
#define SMR_REGION_KEYS_H

/*
 * A domain's registered memory, by key. The owner adds and removes entries
 * under a lock of its own; its endpoints and its peers read without any.
 *
 * The table is a series of ever larger hash tables in one sparse file, so it
 * grows with no system call and no entry ever moves.
 */

#include <stdbool.h>
#include <stddef.h>

#include "region/layout.h"

enum smr_right {
	SMR_RIGHT_READ = 1 << 0,
	SMR_RIGHT_WRITE = 1 << 1,
	SMR_RIGHT_COMMIT = 1 << 2, /* to have a write made durable */
};

enum smr_trait {
	SMR_TRAIT_HEAP = 1 << 0, /* peers can map all of it */
	SMR_TRAIT_SYNC = 1 << 1, /* durable once out of the CPU's caches */
};

struct smr_keys {
	struct smr_key_entry *entries; /* NULL while not mapped */
	unsigned levels;
	int fd;	       /* the owner's; -1 in a peer */
	bool has_heap; /* the owner's, under the service lock */
};

/* One registration, as opposed to a later one in the same entry. */
struct smr_key_ref {
	struct smr_key_entry *entry;
	uint64_t version;
};

int smr_keys_create(struct smr_keys *keys);
int smr_keys_map(struct smr_keys *keys, int fd);
void smr_keys_destroy(struct smr_keys *keys);

/* A free entry to fill in and publish under this key, or NULL if none. */
struct smr_key_entry *smr_keys_vacancy(struct smr_keys *keys, uint64_t key);
void smr_key_publish(struct smr_key_entry *entry, uint64_t key);

/* The entry must not be reused until announced accesses have ended. */
void smr_key_revoke(struct smr_key_entry *entry);

bool smr_keys_find(const struct smr_keys *keys, uint64_t key,
		   struct smr_key_ref *ref);

/* What a writer announces in its channel while it uses the entry. */
static inline uint32_t smr_keys_number(const struct smr_keys *keys,
				       const struct smr_key_entry *entry)
{
	return (uint32_t) (entry - keys->entries) + 1;
}

/* Whether the registration still stands. */
static inline bool smr_key_holds(const struct smr_key_ref *ref)
{
	/* Sequentially consistent, with smr_key_revoke(). */
	return atomic_load_explicit(&ref->entry->version,
				    memory_order_seq_cst) == ref->version;
}

/* Whether the entry gives these rights over all of the span. */
static inline bool smr_key_allows(const struct smr_key_entry *entry,
				  const struct smr_span *span, unsigned rights)
{
	return (entry->rights & rights) == rights &&
	       span->addr >= entry->base && span->len <= entry->len &&
	       span->addr - entry->base <= entry->len - span->len;
}

#endif
