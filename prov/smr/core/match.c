/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A receive is filed once, under its own view, and a message is looked up in
 * every view. A message is filed under each view that has searched past it,
 * and a receive is looked up in its own.
 *
 * Both searches ask the index, then walk the entries beyond its cursor, and
 * file those that they passed if the walk was long. An entry that is matched
 * soon after it arrives is therefore never filed.
 */
#include "core/match.h"

/* Passing this many entries costs about as much as filing one. */
#define SHORT_WALK 8

/*
 * The searches for which a view must lie unused before another replaces it.
 * With more live views than fit, some walk, and none is rebuilt over and over.
 */
#define VIEW_STALE_AGE 256

void smr_recv_queue_init(struct smr_recv_queue *queue)
{
	dlist_init(&queue->order);
	queue->index = NULL;
}

void smr_recv_queue_destroy(struct smr_recv_queue *queue)
{
	smr_match_index_destroy(queue->index);
	smr_recv_queue_init(queue);
}

static struct smr_match_entry *recv_look_up(struct smr_match_index *index,
					    const void *source, uint64_t tag)
{
	struct smr_match_link *oldest = NULL, *link;

	for (size_t i = 0; i < index->view_count; i++) {
		if (!index->views[i].link_count)
			continue;
		link = smr_match_index_oldest(index, &index->views[i], source,
					      tag);
		if (link && (!oldest || link->filed_at < oldest->filed_at))
			oldest = link;
	}
	return oldest ? oldest->entry : NULL;
}

/* Files the receives before end, as far as memory and views allow. */
static void recv_file_until(struct smr_recv_queue *queue, struct dlist *end)
{
	struct smr_match_index *index;

	if (!queue->index)
		queue->index = smr_match_index_create(&queue->order);
	index = queue->index;

	while (index && index->cursor->next != end) {
		struct smr_match_entry *recv =
			smr_match_entry_of(index->cursor->next);
		struct smr_match_view *view = smr_match_view_find(index, recv);

		if (!view)
			view = smr_match_view_add(index, recv, &queue->order);
		if (!view || !smr_match_index_file(index, view, recv))
			return;
		index->cursor = &recv->order;
		index->clock++;
	}
}

struct smr_match_entry *smr_recv_queue_search(struct smr_recv_queue *queue,
					      const void *source, uint64_t tag)
{
	struct dlist *at = &queue->order;
	struct smr_match_entry *recv;
	size_t passed = 0;

	if (queue->index) {
		recv = recv_look_up(queue->index, source, tag);
		if (recv)
			return recv;
		at = queue->index->cursor;
	}
	for (at = at->next; at != &queue->order; at = at->next, passed++)
		if (smr_match_accepts(smr_match_entry_of(at), source, tag))
			break;
	if (passed > SHORT_WALK)
		recv_file_until(queue, at);
	return at == &queue->order ? NULL : smr_match_entry_of(at);
}

void smr_msg_queue_init(struct smr_msg_queue *queue)
{
	dlist_init(&queue->order);
	queue->index = NULL;
}

void smr_msg_queue_destroy(struct smr_msg_queue *queue)
{
	smr_match_index_destroy(queue->index);
	smr_msg_queue_init(queue);
}

static struct smr_match_view *msg_view_add(struct smr_msg_queue *queue,
					   const struct smr_match_entry *recv)
{
	struct smr_match_index *index;
	struct smr_match_view *view;

	if (!queue->index)
		queue->index = smr_match_index_create(&queue->order);
	index = queue->index;
	if (!index)
		return NULL;

	view = smr_match_view_add(index, recv, &queue->order);
	for (size_t i = 0; !view && i < index->view_count; i++) {
		if (index->clock - index->views[i].used_at < VIEW_STALE_AGE)
			continue;
		smr_match_view_clear(index, &index->views[i], &queue->order);
		view = smr_match_view_add(index, recv, &queue->order);
	}
	return view;
}

/* Files the messages before end, as far as memory allows. */
static void msg_file_until(struct smr_match_index *index,
			   struct smr_match_view *view, struct dlist *end)
{
	while (view->cursor->next != end &&
	       smr_match_index_file(index, view,
				    smr_match_entry_of(view->cursor->next)))
		view->cursor = view->cursor->next;
}

/* The receive's view, if the queue has it, marked as just used. */
static struct smr_match_view *msg_view_use(struct smr_msg_queue *queue,
					   const struct smr_match_entry *recv)
{
	struct smr_match_view *view;

	if (!queue->index)
		return NULL;
	queue->index->clock++;
	view = smr_match_view_find(queue->index, recv);
	if (view)
		view->used_at = queue->index->clock;
	return view;
}

struct smr_match_entry *smr_msg_queue_search(struct smr_msg_queue *queue,
					     const struct smr_match_entry *recv)
{
	struct smr_match_view *view = msg_view_use(queue, recv);
	struct dlist *at = &queue->order;
	size_t passed = 0;

	if (view) {
		struct smr_match_link *link = smr_match_index_oldest(
			queue->index, view, recv->source, recv->tag);

		if (link)
			return link->entry;
		at = view->cursor;
	}
	for (at = at->next; at != &queue->order; at = at->next, passed++) {
		const struct smr_match_entry *msg = smr_match_entry_of(at);

		if (smr_match_accepts(recv, msg->source, msg->tag))
			break;
	}
	if (passed > SHORT_WALK && (view || (view = msg_view_add(queue, recv))))
		msg_file_until(queue->index, view, at);
	return at == &queue->order ? NULL : smr_match_entry_of(at);
}
