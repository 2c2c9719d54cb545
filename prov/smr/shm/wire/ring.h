/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The command queue: one producer, one consumer, no read-modify-write.
 *
 *	producer                         consumer
 *	reserve: slots before head
 *	write the command
 *	stamp = position + 1 --------->  polls that slot for that stamp
 *	          <-- command_head ----  has read up to here
 *
 * A position counts slots from the start and never goes back. The producer ends
 * each lap with a wrap command at a slot of its choosing, so a ring grows only
 * with its traffic.
 *
 * Invariant: only a published command has the stamp that the consumer expects.
 * So no lap reaches the very last slot, whose stamp would in time be 0, and
 * scrub() in ring.c guards against payload that looks like a stamp.
 */
#ifndef SMR_SHM_WIRE_RING_H
#define SMR_SHM_WIRE_RING_H

#include <stdbool.h>

#include "shm/wire/layout.h"

/* The most slots that fit a ring of one page. */
#define SMR_RING_COMMAND_SLOTS 18u

/* The longest burst that smr_producer_warm() prepares for. */
#define SMR_RING_WARM_BYTES ((size_t) 20 * 1024)

struct smr_producer {
	struct smr_slot *slots;
	uint32_t pos;
	uint32_t stop;	    /* slots before this need no further check */
	uint32_t last;	    /* the last slot that a lap may use */
	uint32_t warmed_at; /* the position for which warming is done */
	uint32_t burst_from;
	uint16_t warm_left; /* slots to warm, after the next one */
	uint16_t claimed;   /* slots that are warm after that */
	uint16_t wanted;    /* slots to warm at least */
	uint32_t scrub_end;
	bool scrubbing;
	bool filled; /* a command has had to wait for room */
	struct smr_channel *channel;
	struct smr_header *header;
};

struct smr_consumer {
	struct smr_slot *slots;
	uint32_t pos;
};

static inline uint32_t smr_ring_slots_for(size_t body)
{
	return (uint32_t) ((offsetof(struct smr_slot, body) + body +
			    CACHE_LINE - 1) /
			   CACHE_LINE);
}

/* The body, as the array that runs on past the first slot. */
static inline uint8_t *smr_slot_body(struct smr_slot *slot)
{
	return (uint8_t *) slot + offsetof(struct smr_slot, body);
}

void smr_producer_init(struct smr_producer *ring, struct smr_channel *channel,
		       struct smr_header *header);

static inline struct smr_slot *smr_producer_slot(struct smr_producer *ring)
{
	return &ring->slots[ring->pos % SMR_RING_SLOTS];
}

/* Whether count slots are known to be free, without looking at the peer. */
static inline bool smr_producer_has(const struct smr_producer *ring,
				    uint32_t count)
{
	return ring->stop - ring->pos >= count;
}

bool smr_producer_make_room(struct smr_producer *ring, uint32_t count);

/* The first of count free slots, or NULL. It commits to nothing. */
static inline struct smr_slot *smr_producer_reserve(struct smr_producer *ring,
						    uint32_t count)
{
	if (!smr_producer_has(ring, count) &&
	    !smr_producer_make_room(ring, count))
		return NULL;
	return smr_producer_slot(ring);
}

/* Whether a command of count slots fits the ring at its present size. */
static inline bool smr_producer_fits(const struct smr_producer *ring,
				     uint32_t count)
{
	return count <= ring->last / 2;
}

/* Grows the ring to fit count slots, whatever the region's budget says. */
void smr_producer_force_fit(struct smr_producer *ring, uint32_t count);

/* Publishes one slot, after smr_producer_has() said yes. */
static inline void smr_producer_publish_one(struct smr_producer *ring,
					    struct smr_slot *slot)
{
	/* Release, to smr_consumer_peek(): the command and its payload. */
	atomic_store_explicit(&slot->stamp, ++ring->pos, memory_order_release);
}

/* Publishes the reserved command of count slots. */
void smr_producer_publish(struct smr_producer *ring, uint32_t count);

/* Whether anything has been sent since smr_producer_warm() last finished. */
static inline bool smr_producer_is_cold(const struct smr_producer *ring)
{
	return ring->pos != ring->warmed_at;
}

/*
 * For a sender with nothing better to do: takes back from the consumer's cache
 * a few of the lines that a burst like the last one would write.
 */
void smr_producer_warm(struct smr_producer *ring);

/* Whether a ring that is not cold has most lines of such a command at hand. */
static inline bool smr_producer_has_claimed(const struct smr_producer *ring,
					    uint32_t count)
{
	return ring->claimed + 1u >= count - count / 8;
}

/* Has the next warming prepare for a command of count slots. */
static inline void smr_producer_expect(struct smr_producer *ring,
				       uint32_t count)
{
	ring->wanted = (uint16_t) count;
}

/* Whether the consumer is done with everything before pos. */
bool smr_producer_consumed(const struct smr_producer *ring, uint32_t pos);

static inline void smr_consumer_init(struct smr_consumer *ring,
				     struct smr_channel *channel)
{
	ring->slots = channel->slots;
	ring->pos = 0;
}

static inline struct smr_slot *smr_consumer_slot(struct smr_consumer *ring)
{
	struct smr_slot *slot = &ring->slots[ring->pos % SMR_RING_SLOTS];

	/* Spares callers of smr_consumer_peek() a second test. */
	if (!slot)
		__builtin_unreachable();
	return slot;
}

/* The next command, or NULL. */
static inline struct smr_slot *smr_consumer_peek(struct smr_consumer *ring)
{
	struct smr_slot *slot = smr_consumer_slot(ring);
	uint32_t stamp = ring->pos + 1;

	/* Acquire, from smr_producer_publish_one(). */
	if (atomic_load_explicit(&slot->stamp, memory_order_acquire) != stamp)
		return NULL;
	return slot;
}

/*
 * Starts to fetch the later slots of a command of count slots. False if they
 * do not lie within the ring.
 */
static inline bool smr_consumer_open(struct smr_consumer *ring, uint32_t count)
{
	for (uint32_t i = 1; i < MIN(count, SMR_RING_COMMAND_SLOTS); i++)
		__builtin_prefetch(smr_consumer_slot(ring) + i);
	return ring->pos % SMR_RING_SLOTS + count <= SMR_RING_SLOTS;
}

static inline void smr_consumer_wrap(struct smr_consumer *ring)
{
	ring->pos = (ring->pos | (SMR_RING_SLOTS - 1)) + 1;
}

/* Gives the producer back all slots before the position. */
static inline void smr_consumer_credit(const struct smr_consumer *ring,
				       struct smr_channel *channel)
{
	/* Release, to the producer's head(): we have read those slots. */
	atomic_store_explicit(&channel->command_head, ring->pos,
			      memory_order_release);
}

#endif
