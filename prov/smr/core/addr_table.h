/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The names behind an address vector, by index and by hash. Every call is
 * thread-safe and takes a lock, so the data path caches what it learns.
 */
#ifndef SMR_CORE_ADDR_TABLE_H
#define SMR_CORE_ADDR_TABLE_H

#include <pthread.h>
#include <rdma/fabric.h>
#include <stdatomic.h>

#include "base/name.h"

struct smr_addr_table {
	/*
	 * A cache loads these before a look-up, and is stale once they differ.
	 * Both are bumped under the lock with release, which pairs with the
	 * cache's load; the look-up that follows is ordered by the lock.
	 */
	_Atomic uint32_t changes; /* inserts, removals and new user ids */
	_Atomic uint32_t removals;

	/* Fixed before the first use. */
	unsigned context_bits; /* atop an fi_addr_t, for a receive context */
	struct smr_addr_share *share; /* that this table is a copy of */
	void (*catch_up)(struct smr_addr_share *share);

	struct smr_addr_entry *entries;
	uint32_t *buckets; /* the first entry of each hash chain */
	uint32_t capacity; /* of both arrays: zero or a power of two */
	uint32_t end;	   /* entries from here on have never been used */
	uint32_t used;
	uint32_t search_from; /* no entry below is free */
};

void smr_addr_table_init(struct smr_addr_table *table);
void smr_addr_table_destroy(struct smr_addr_table *table);

/*
 * Takes the lowest free address. Completions report *user_id, or the address
 * if that is NULL. A name inserted twice has two addresses.
 */
int smr_addr_table_insert(struct smr_addr_table *table,
			  const struct smr_name *name, const fi_addr_t *user_id,
			  fi_addr_t *addr);
int smr_addr_table_add(struct smr_addr_table *table,
		       const struct smr_addr *addr, const fi_addr_t *user_id,
		       fi_addr_t *index);

/*
 * Updates one entry of a shared vector's local copy. Removes it unless the
 * shared word at place holds index; otherwise sets it to addr, if given.
 */
int smr_addr_table_copy(struct smr_addr_table *table, fi_addr_t index,
			const struct smr_addr *addr, _Atomic fi_addr_t *place);

/* Takes in what other processes have done to a shared table. */
void smr_addr_table_catch_up(struct smr_addr_table *table);

/* These four give -FI_EINVAL for an address that is not set. */
int smr_addr_table_remove(struct smr_addr_table *table, fi_addr_t addr);
int smr_addr_table_set_user_id(struct smr_addr_table *table, fi_addr_t addr,
			       fi_addr_t user_id);
int smr_addr_table_name(struct smr_addr_table *table, fi_addr_t addr,
			struct smr_name *out);
int smr_addr_table_lookup(struct smr_addr_table *table, fi_addr_t index,
			  struct smr_addr *out);

/*
 * What a completion reports as the source of a message from this name: the
 * lowest address that holds it, or that address's user id. False if absent.
 */
bool smr_addr_table_source(struct smr_addr_table *table,
			   const struct smr_name *name, fi_addr_t *reported);

/* Finds the route that was inserted with this name. False if there is none. */
bool smr_addr_table_route(struct smr_addr_table *table,
			  const struct smr_name *name, struct smr_route *route);

#endif
