/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The hash index that speeds up a long matching queue.
 *
 * A view is the way in which a receive looks at messages: the tag bits that it
 * ignores, and whether it names a source. Within one view matching is equality
 * of keys, so it can be hashed, and an MPI uses only a handful of views.
 *
 * A link files one entry under one view. Links with equal keys form a ring in
 * arrival order, and only the oldest is in the hash table, so chains stay short
 * however many entries share a key.
 *
 * Entries are filed in arrival order with no gaps: a cursor marks the newest
 * one filed. So a hit in the index is older than every entry not in it.
 */
#ifndef SMR_CORE_MATCH_INDEX_H
#define SMR_CORE_MATCH_INDEX_H

#include "util/bufpool.h"
#include "util/hash.h"
#include "util/list.h"

#define SMR_MATCH_VIEW_MAX 32

/* Embedded by the caller, who sets the first three and then leaves them. */
struct smr_match_entry {
	uint64_t tag;
	uint64_t ignore;    /* unused in a message */
	const void *source; /* NULL in a receive that accepts any */
	struct dlist order;
	struct smr_match_link *links; /* private: its places in the index */
};

static ALWAYS_INLINE struct smr_match_entry *
smr_match_entry_of(const struct dlist *order)
{
	struct smr_match_entry *entry =
		owner_of(order, struct smr_match_entry, order);

	/* Spares callers a second test of what they are given. */
	if (!entry)
		__builtin_unreachable();
	return entry;
}

struct smr_match_view {
	uint64_t ignore;
	bool any_source;
	size_t link_count;    /* a view with no links may be reused */
	struct dlist *cursor; /* of a message queue, which has one per view */
	uint64_t used_at;     /* the clock at its latest search */
};

struct smr_match_link {
	struct hash_node node;
	struct dlist same_key;
	struct smr_match_entry *entry;
	struct smr_match_view *view;
	struct smr_match_link *next; /* of the same entry */
	uint64_t filed_at; /* the clock, to compare ages across views */
	bool oldest;
};

struct smr_match_index {
	struct hash_table table;
	struct dlist *cursor; /* of a receive queue */
	uint64_t clock;
	size_t view_count;
	struct bufpool links;
	struct smr_match_view views[SMR_MATCH_VIEW_MAX];
};

/* An empty index of the list at order, or NULL without memory. */
struct smr_match_index *smr_match_index_create(struct dlist *order);
void smr_match_index_destroy(struct smr_match_index *index);

/* The view that a receive has, or NULL if the index lacks it. */
struct smr_match_view *smr_match_view_find(struct smr_match_index *index,
					   const struct smr_match_entry *recv);

/* Adds that view, with its cursor at order. NULL if all are in use. */
struct smr_match_view *smr_match_view_add(struct smr_match_index *index,
					  const struct smr_match_entry *recv,
					  struct dlist *order);

/* Unfiles every entry of the list at order from a message queue's view. */
void smr_match_view_clear(struct smr_match_index *index,
			  struct smr_match_view *view, struct dlist *order);

/* Files an entry as the newest of its key. False without memory. */
bool smr_match_index_file(struct smr_match_index *index,
			  struct smr_match_view *view,
			  struct smr_match_entry *entry);

/* The oldest link whose key, in this view, is that of source and tag. */
struct smr_match_link *smr_match_index_oldest(struct smr_match_index *index,
					      const struct smr_match_view *view,
					      const void *source, uint64_t tag);

/* Takes an entry out of every view, before it leaves its queue. */
void smr_match_index_forget(struct smr_match_index *index,
			    struct smr_match_entry *entry);

#endif
