/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The response queue: one producer, one consumer. Invariant: it never fills,
 * because each kind of response has a share of it. An initiator keeps its RMA
 * and atomics within theirs. It may have any number of messages open, so the
 * producer holds back responses that exceed their share (shm/ack.h).
 *
 * Every SMR_RESPONSE_TURN slots is a turning point. There the producer goes
 * back to slot 0 if the queue is empty, and the consumer looks in both places.
 * A queue that is kept up with thus stays within its first page. On a compact
 * channel every slot is a turning point, so only a backlog leaves that page.
 */
#ifndef SMR_SHM_WIRE_RESPONSE_H
#define SMR_SHM_WIRE_RESPONSE_H

#include <stdbool.h>

#include "shm/wire/layout.h"

#define SMR_RESPONSES_TO_ACCESSES 2048u
#define SMR_RESPONSES_TO_MESSAGES 2048u
#define SMR_RESPONSES_OWED \
	(SMR_RESPONSES_TO_ACCESSES + SMR_RESPONSES_TO_MESSAGES)

/* Responses that end no operation may be added below this backlog. */
#define SMR_RESPONSES_SPARE 256u

#define SMR_RESPONSE_TURN 16u

static_assert(SMR_RESPONSES_OWED + SMR_RESPONSES_SPARE < SMR_RESPONSE_SLOTS,
	      "a target never waits to respond");
static_assert(SMR_RESPONSE_SLOTS % SMR_RESPONSE_TURN == 0,
	      "the last slot is a turning point");

/* Either end's place in the queue. */
struct smr_response_cursor {
	uint32_t count;
	uint16_t index;
	bool compact; /* both ends agree */
};

/* A response, copied out of shared memory. */
struct smr_resp {
	uint32_t id;
	uint32_t code; /* enum smr_response_code */
	uint64_t value;
};

/* The response that ends an operation with 0 or a positive error. */
static inline struct smr_resp smr_resp_for(uint32_t id, int err, uint64_t value)
{
	return err ? (struct smr_resp){id, SMR_RESPONSE_FAILED, err} :
		     (struct smr_resp){id, SMR_RESPONSE_DONE, value};
}

static inline struct smr_response *smr_response_at(struct smr_channel *channel,
						   uint32_t index)
{
	return &channel->responses[SMR_RESPONSE_SLOTS - 1 - index];
}

static inline bool smr_response_turns(const struct smr_response_cursor *cursor)
{
	return cursor->compact ||
	       cursor->index % SMR_RESPONSE_TURN == SMR_RESPONSE_TURN - 1;
}

/* Counts skip 0, which marks a cleared slot. */
static inline uint32_t smr_response_next(uint32_t count)
{
	return count + 1 + (count == UINT32_MAX);
}

static inline void smr_response_advance(struct smr_response_cursor *cursor)
{
	cursor->count = smr_response_next(cursor->count);
	if (++cursor->index == SMR_RESPONSE_SLOTS)
		cursor->index = 0;
}

static inline uint32_t
smr_response_backlog(struct smr_channel *channel,
		     const struct smr_response_cursor *tail)
{
	/* Acquire, from smr_response_take(): it has read those slots. */
	return tail->count - atomic_load_explicit(&channel->response_head,
						  memory_order_acquire);
}

static inline void smr_response_put(struct smr_channel *channel,
				    struct smr_response_cursor *tail,
				    struct smr_resp resp)
{
	struct smr_response *slot;

	if (smr_response_turns(tail) && !smr_response_backlog(channel, tail))
		tail->index = 0;
	slot = smr_response_at(channel, tail->index);
	slot->value = resp.value;
	slot->id = resp.id;
	slot->code = resp.code;
	smr_response_advance(tail);
	/* Release, to smr_response_ready(): the response and its effects. */
	atomic_store_explicit(&slot->stamp, tail->count, memory_order_release);
}

static inline bool smr_response_ready(struct smr_channel *channel,
				      uint32_t index, uint32_t count)
{
	/* Acquire, from smr_response_put(). */
	return atomic_load_explicit(&smr_response_at(channel, index)->stamp,
				    memory_order_acquire) ==
	       smr_response_next(count);
}

static inline bool smr_response_take(struct smr_channel *channel,
				     struct smr_response_cursor *head,
				     struct smr_resp *resp)
{
	struct smr_response *slot;

	if (!smr_response_ready(channel, head->index, head->count)) {
		if (!smr_response_turns(head) ||
		    !smr_response_ready(channel, 0, head->count))
			return false;
		head->index = 0;
	}
	slot = smr_response_at(channel, head->index);
	*resp = (struct smr_resp){slot->id, slot->code, slot->value};
	/*
	 * From the first turning point on, a slot may lie unused until the
	 * count wraps round to its old stamp, so clear that. Relaxed: the head
	 * below releases this.
	 */
	if (head->compact || head->index >= SMR_RESPONSE_TURN - 1)
		atomic_store_explicit(&slot->stamp, 0, memory_order_relaxed);
	smr_response_advance(head);
	/* Release, to smr_response_backlog(). */
	atomic_store_explicit(&channel->response_head, head->count,
			      memory_order_release);
	return true;
}

/*
 * A cumulative acknowledgement, which needs no room in the queue: the first
 * count messages have arrived, and those without a response will get none.
 */
static inline void smr_response_ack_all(struct smr_channel *channel,
					uint64_t count)
{
	/* Release, to smr_response_acked(): the responses before it. */
	atomic_store_explicit(&channel->acked, count, memory_order_release);
}

/* Act on the count only after the queue has then been found empty. */
static inline uint64_t smr_response_acked(struct smr_channel *channel)
{
	/* Acquire, from smr_response_ack_all(). */
	return atomic_load_explicit(&channel->acked, memory_order_acquire);
}

#endif
