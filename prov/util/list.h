/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef UTIL_LIST_H
#define UTIL_LIST_H

#include <stdbool.h>

#include "util/compiler.h"

/* An intrusive circular list. The same type serves as head and as link. */
struct dlist {
	struct dlist *next;
	struct dlist *prev;
};

static inline void dlist_init(struct dlist *head)
{
	head->next = head;
	head->prev = head;
}

static inline bool dlist_empty(const struct dlist *head)
{
	return head->next == head;
}

static inline void dlist_append(struct dlist *head, struct dlist *item)
{
	struct dlist *last = head->prev;

	item->next = head;
	item->prev = last;
	last->next = item;
	head->prev = item;
}

static inline void dlist_remove(struct dlist *item)
{
	struct dlist *next = item->next, *prev = item->prev;

	prev->next = next;
	next->prev = prev;
}

/* Removes an item so that dlist_empty(item) tells that it is on no list. */
static inline void dlist_detach(struct dlist *item)
{
	dlist_remove(item);
	dlist_init(item);
}

#define dlist_first(head, type, member) owner_of((head)->next, type, member)

/* Declares item, and lets the body remove or free it. */
#define dlist_foreach(head, type, item, member)               \
	for (type * item, *item##_at = (void *) (head)->next; \
	     (void *) item##_at != (const void *) (head) &&   \
	     (item = owner_of(item##_at, type, member),       \
	     item##_at = (void *) item->member.next, true);)

#endif
