/* SPDX-License-Identifier: BSD-2-Clause */
#include "core/match_index.h"

#include <stdlib.h>

struct smr_match_index *smr_match_index_create(struct dlist *order)
{
	const struct bufpool_attr attr = {
		.size = sizeof(struct smr_match_link),
	};
	struct smr_match_index *index = calloc(1, sizeof(*index));

	if (!index)
		return NULL;
	bufpool_init(&index->links, &attr);
	index->cursor = order;
	return index;
}

void smr_match_index_destroy(struct smr_match_index *index)
{
	if (!index)
		return;
	hash_destroy(&index->table);
	bufpool_destroy(&index->links);
	free(index);
}

struct smr_match_view *smr_match_view_find(struct smr_match_index *index,
					   const struct smr_match_entry *recv)
{
	for (size_t i = 0; i < index->view_count; i++) {
		struct smr_match_view *view = &index->views[i];

		if (view->ignore == recv->ignore &&
		    view->any_source == !recv->source)
			return view;
	}
	return NULL;
}

struct smr_match_view *smr_match_view_add(struct smr_match_index *index,
					  const struct smr_match_entry *recv,
					  struct dlist *order)
{
	size_t i = 0;

	while (i < index->view_count && index->views[i].link_count)
		i++;
	if (i == SMR_MATCH_VIEW_MAX)
		return NULL;
	index->view_count = MAX(index->view_count, i + 1);
	index->views[i] = (struct smr_match_view){
		.ignore = recv->ignore,
		.any_source = !recv->source,
		.cursor = order,
		.used_at = index->clock,
	};
	return &index->views[i];
}

static uint64_t key_hash(const struct smr_match_view *view, const void *source,
			 uint64_t tag)
{
	uint64_t origin = (uintptr_t) view;

	if (!view->any_source)
		origin += hash_mix((uintptr_t) source);
	return hash_mix(hash_mix(tag & ~view->ignore) + origin);
}

struct smr_match_link *smr_match_index_oldest(struct smr_match_index *index,
					      const struct smr_match_view *view,
					      const void *source, uint64_t tag)
{
	struct hash_node *node =
		hash_first(&index->table, key_hash(view, source, tag));

	for (; node; node = hash_next(node)) {
		struct smr_match_link *link =
			owner_of(node, struct smr_match_link, node);

		if (link->view == view &&
		    !((link->entry->tag ^ tag) & ~view->ignore) &&
		    (view->any_source || link->entry->source == source))
			return link;
	}
	return NULL;
}

bool smr_match_index_file(struct smr_match_index *index,
			  struct smr_match_view *view,
			  struct smr_match_entry *entry)
{
	struct smr_match_link *link = bufpool_alloc(&index->links), *oldest;

	if (!link)
		return false;
	oldest = smr_match_index_oldest(index, view, entry->source, entry->tag);
	link->entry = entry;
	link->view = view;
	link->next = entry->links;
	link->filed_at = index->clock;
	link->oldest = !oldest;
	entry->links = link;
	view->link_count++;

	if (oldest) {
		dlist_append(&oldest->same_key, &link->same_key);
	} else {
		dlist_init(&link->same_key);
		hash_insert(&index->table, &link->node,
			    key_hash(view, entry->source, entry->tag));
	}
	return true;
}

/* Frees the link that *place points to, in its entry's chain. */
static void link_drop(struct smr_match_index *index,
		      struct smr_match_link **place)
{
	struct smr_match_link *link = *place;
	struct smr_match_link *successor =
		dlist_first(&link->same_key, struct smr_match_link, same_key);

	if (link->oldest) {
		hash_remove(&index->table, &link->node);
		if (successor != link) {
			successor->oldest = true;
			hash_insert(&index->table, &successor->node,
				    link->node.hash);
		}
	}
	dlist_remove(&link->same_key);
	link->view->link_count--;
	*place = link->next;
	bufpool_free(&index->links, link);
}

static void cursor_leave(struct dlist **cursor, struct smr_match_entry *entry)
{
	if (*cursor == &entry->order)
		*cursor = entry->order.prev;
}

void smr_match_index_forget(struct smr_match_index *index,
			    struct smr_match_entry *entry)
{
	cursor_leave(&index->cursor, entry);
	while (entry->links) {
		cursor_leave(&entry->links->view->cursor, entry);
		link_drop(index, &entry->links);
	}
}

void smr_match_view_clear(struct smr_match_index *index,
			  struct smr_match_view *view, struct dlist *order)
{
	for (; view->cursor != order; view->cursor = view->cursor->prev) {
		struct smr_match_link **place =
			&smr_match_entry_of(view->cursor)->links;

		while ((*place)->view != view)
			place = &(*place)->next;
		link_drop(index, place);
	}
}
