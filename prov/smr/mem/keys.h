/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef SMR_MEM_KEYS_H
#define SMR_MEM_KEYS_H

/*
 * The key table: a domain's registered memory, by key. The owner changes it
 * under a lock; its endpoints and its peers read it without one. An entry is
 * free, taken, published (odd version), revoked (version 0), then free again.
 *
 *   owner (fi_close)              reader
 *   version = 0                   sets its pin (buf.h) or hazard pointer
 *   full fence                    full fence
 *   waits for pins and hazards    checks the version, then copies
 *   frees the entry               clears its pin or hazard pointer
 *
 * Invariant: either the reader sees the revocation, or the owner waits for it.
 *
 * The table is a series of ever larger levels in one sparse file, so no entry
 * ever moves. A level is mapped only once those before it are full, and gives
 * its memory back when it is empty again.
 */

#include <stdalign.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/limits.h"
#include "mem/iov.h"

/* Part of a registered region, as an initiator names it. */
struct smr_span {
	uint64_t addr;
	uint64_t len;
	uint64_t key;
};

/* One registered region, in the table that a domain's peers map read-only. */
struct smr_key_entry {
	alignas(CACHE_LINE) _Atomic uint64_t version; /* odd while in use */
	_Atomic uint64_t key;
	_Atomic uint64_t counter; /* opaque to peers, who only test it */
	uint64_t base; /* the address that peers give for the first byte */
	uint64_t len;
	uint32_t rights;
	uint32_t count;
	struct smr_range ranges[SMR_IOV_LIMIT];
	uint32_t traits;
	uint32_t number; /* in the whole table, from 1 */

	/* Only the owner reads these. */
	uint32_t next_free;	  /* index in the level + 1, or 0 */
	_Atomic uint32_t sharing; /* enum smr_sharing */
};

#define SMR_BUCKET_WORDS (CACHE_LINE / sizeof(uint32_t))

/* Each word is 0, or some bits of a key's hash above an entry's index + 1. */
struct smr_key_bucket {
	alignas(CACHE_LINE) _Atomic uint32_t words[SMR_BUCKET_WORDS];
};

/* One level of that table. Its entries follow its buckets. */
struct smr_key_level {
	_Atomic uint32_t levels; /* in the first: how many there are */

	/* Only the owner reads these. */
	uint32_t in_use;
	_Atomic uint32_t touched; /* entries from here on were never used */
	uint32_t first_free;	  /* index + 1, or 0 */
	uint64_t registrations;	  /* in the first: so far, in all levels */

	struct smr_key_bucket buckets[];
};

enum smr_right {
	SMR_RIGHT_READ = 1 << 0,
	SMR_RIGHT_WRITE = 1 << 1,
	SMR_RIGHT_COMMIT = 1 << 2, /* to have a write made durable */
};

enum smr_trait {
	SMR_TRAIT_HEAP = 1 << 0, /* peers can map all of it */
	SMR_TRAIT_SYNC = 1 << 1, /* durable once out of the CPU's caches */
};

/* Above the traits lies the region's device number: see hmem/device.h. */
#define SMR_TRAITS_DEVICE_SHIFT 8

static inline uint8_t smr_key_device(const struct smr_key_entry *entry)
{
	return (uint8_t) (entry->traits >> SMR_TRAITS_DEVICE_SHIFT);
}

/* What is known of whether other processes map a region's memory. */
enum smr_sharing {
	SMR_SHARING_UNKNOWN,
	SMR_SHARING_NONE,
	SMR_SHARING_SOME,
};

#define SMR_KEY_LEVELS 8u

/* All zeros is a peer's view of a table that it has not mapped yet. */
struct smr_keys {
	_Atomic unsigned mapped;
	unsigned capacity; /* the levels that the file has room for */
	struct smr_key_level *levels[SMR_KEY_LEVELS];
	int fd;	       /* the owner's; -1 in a peer */
	bool has_heap; /* the owner's, under the service lock */
};

/* One registration, as opposed to a later one in the same entry. */
struct smr_key_ref {
	struct smr_key_entry *entry;
	uint64_t version;
};

int smr_keys_create(struct smr_keys *keys);
void smr_keys_destroy(struct smr_keys *keys);

/* For a peer: test whether all levels are mapped, and map the missing ones. */
bool smr_keys_are_mapped(const struct smr_keys *keys);
int smr_keys_map(struct smr_keys *keys, int fd);

/* Takes an entry to fill in and publish under this key, or gives an errno. */
int smr_keys_take(struct smr_keys *keys, uint64_t key,
		  struct smr_key_entry **entry);
void smr_keys_publish(struct smr_keys *keys, struct smr_key_entry *entry,
		      uint64_t key);

/* Revoke an entry, wait until no RMA uses it, then free it. */
void smr_keys_revoke(struct smr_keys *keys, struct smr_key_entry *entry);
void smr_keys_free(struct smr_keys *keys, struct smr_key_entry *entry);

bool smr_keys_find(const struct smr_keys *keys, uint64_t key,
		   struct smr_key_ref *ref);

/* For the owner: moves to the next registration, or from NULL to the first. */
bool smr_keys_next(const struct smr_keys *keys, struct smr_key_ref *ref);

/* Whether the registration is still valid. */
static inline bool smr_key_holds(const struct smr_key_ref *ref)
{
	/* Sequentially consistent, with smr_keys_revoke(). */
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
