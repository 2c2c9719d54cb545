/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Tag matching: a queue of posted receives and a queue of unexpected messages,
 * each for one thread at a time.
 *
 * A queue is a list in arrival order, and most matches are at its head, so
 * adding only appends. A search that had to pass many entries indexes them
 * (see core/match_index.h), and later ones cost the same however many there
 * are. The index only adds speed: whatever it lacks is found by walking the
 * list.
 */
#ifndef SMR_CORE_MATCH_H
#define SMR_CORE_MATCH_H

#include <stdbool.h>
#include <stdint.h>

#include "core/match_index.h"

/* The caller may walk order, and remove entries with the queue's _remove. */
struct smr_recv_queue {
	struct dlist order;
	struct smr_match_index *index;
};

struct smr_msg_queue {
	struct dlist order;
	struct smr_match_index *index;
};

void smr_recv_queue_init(struct smr_recv_queue *queue);
void smr_msg_queue_init(struct smr_msg_queue *queue);

/* Entries still queued are forgotten, and may already have been freed. */
void smr_recv_queue_destroy(struct smr_recv_queue *queue);
void smr_msg_queue_destroy(struct smr_msg_queue *queue);

/* The slow halves of the inline functions below. */
struct smr_match_entry *smr_recv_queue_search(struct smr_recv_queue *queue,
					      const void *source, uint64_t tag);
struct smr_match_entry *
smr_msg_queue_search(struct smr_msg_queue *queue,
		     const struct smr_match_entry *recv);

static ALWAYS_INLINE bool smr_match_accepts(const struct smr_match_entry *recv,
					    const void *source, uint64_t tag)
{
	return !((recv->tag ^ tag) & ~recv->ignore) &&
	       (recv->source == source || !recv->source);
}

static ALWAYS_INLINE bool
smr_recv_queue_empty(const struct smr_recv_queue *queue)
{
	return dlist_empty(&queue->order);
}

static ALWAYS_INLINE void smr_recv_queue_add(struct smr_recv_queue *queue,
					     struct smr_match_entry *recv)
{
	recv->links = NULL;
	dlist_append(&queue->order, &recv->order);
}

static ALWAYS_INLINE void smr_recv_queue_remove(struct smr_recv_queue *queue,
						struct smr_match_entry *recv)
{
	if (unlikely(recv->links))
		smr_match_index_forget(queue->index, recv);
	dlist_remove(&recv->order);
}

/* The oldest receive if it accepts the message, else NULL. Makes no call. */
static ALWAYS_INLINE struct smr_match_entry *
smr_recv_queue_first_if(const struct smr_recv_queue *queue, const void *source,
			uint64_t tag)
{
	struct smr_match_entry *recv;

	if (unlikely(smr_recv_queue_empty(queue)))
		return NULL;
	recv = smr_match_entry_of(queue->order.next);
	return likely(smr_match_accepts(recv, source, tag)) ? recv : NULL;
}

/* The oldest receive that accepts the message, or NULL. It stays queued. */
static ALWAYS_INLINE struct smr_match_entry *
smr_recv_queue_find(struct smr_recv_queue *queue, const void *source,
		    uint64_t tag)
{
	struct smr_match_entry *recv =
		smr_recv_queue_first_if(queue, source, tag);

	if (likely(recv) || smr_recv_queue_empty(queue))
		return recv;
	return smr_recv_queue_search(queue, source, tag);
}

static ALWAYS_INLINE bool smr_msg_queue_empty(const struct smr_msg_queue *queue)
{
	return dlist_empty(&queue->order);
}

static ALWAYS_INLINE void smr_msg_queue_add(struct smr_msg_queue *queue,
					    struct smr_match_entry *msg)
{
	msg->links = NULL;
	dlist_append(&queue->order, &msg->order);
}

static ALWAYS_INLINE void smr_msg_queue_remove(struct smr_msg_queue *queue,
					       struct smr_match_entry *msg)
{
	if (unlikely(msg->links))
		smr_match_index_forget(queue->index, msg);
	dlist_remove(&msg->order);
}

/* The oldest message that the receive accepts, or NULL. It stays queued. */
static ALWAYS_INLINE struct smr_match_entry *
smr_msg_queue_find(struct smr_msg_queue *queue,
		   const struct smr_match_entry *recv)
{
	struct smr_match_entry *msg;

	if (smr_msg_queue_empty(queue))
		return NULL;
	msg = smr_match_entry_of(queue->order.next);
	if (smr_match_accepts(recv, msg->source, msg->tag))
		return msg;
	return smr_msg_queue_search(queue, recv);
}

#endif
