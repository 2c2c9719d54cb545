/* SPDX-License-Identifier: BSD-2-Clause */
#include "shm/wire/ring.h"

#include "base/fault.h"

#define PAGE_SLOTS (4096u / CACHE_LINE)
#define FIRST_PAGE_SLOTS \
	(PAGE_SLOTS - offsetof(struct smr_channel, slots) % 4096 / CACHE_LINE)

/*
 * Pages that all of a region's rings may add to their first. Any ring may draw
 * on the first half; the rest is kept for rings that fill up.
 */
#define PAGE_BUDGET 128u

/* Slots warmed for one burst, and in one poll. */
#define WARM_MAX ((uint32_t) (SMR_RING_WARM_BYTES / CACHE_LINE))
#define WARM_STEP 32u

static_assert(SMR_RING_COMMAND_SLOTS <= (FIRST_PAGE_SLOTS - 1) / 2,
	      "an ordinary command fits the smallest ring");

void smr_producer_init(struct smr_producer *ring, struct smr_channel *channel,
		       struct smr_header *header)
{
	*ring = (struct smr_producer){
		.slots = channel->slots,
		.last = FIRST_PAGE_SLOTS - 1,
		.channel = channel,
		.header = header,
	};
}

static uint32_t head(const struct smr_producer *ring)
{
	/* Acquire, from smr_consumer_credit(). */
	return atomic_load_explicit(&ring->channel->command_head,
				    memory_order_acquire);
}

bool smr_producer_consumed(const struct smr_producer *ring, uint32_t pos)
{
	return ring->pos - head(ring) <= ring->pos - pos;
}

/* Doubles the ring. Relaxed throughout: the counts protect no data. */
static bool grow(struct smr_producer *ring, uint32_t budget)
{
	uint32_t pages = ring->last / PAGE_SLOTS + 1;
	_Atomic uint32_t *used = &ring->header->ring_pages;

	/* The last doubling is for regions with few senders. */
	if (2 * pages * PAGE_SLOTS == SMR_RING_SLOTS)
		budget /= 2;
	if (ring->last + pages * PAGE_SLOTS >= SMR_RING_SLOTS ||
	    atomic_load_explicit(used, memory_order_relaxed) > budget - pages)
		return false;
	atomic_fetch_add_explicit(used, pages, memory_order_relaxed);
	atomic_store_explicit(&ring->channel->ring_pages, 2 * pages - 1,
			      memory_order_relaxed);
	ring->last += pages * PAGE_SLOTS;
	return true;
}

void smr_producer_force_fit(struct smr_producer *ring, uint32_t count)
{
	while (!smr_producer_fits(ring, count) && grow(ring, UINT32_MAX))
		;
}

/*
 * Slots that this lap leaves out are cleared, so that no word in the ring is
 * ever more than one lap old.
 */
static void wrap(struct smr_producer *ring)
{
	struct smr_slot *slot = smr_producer_slot(ring);

	for (struct smr_slot *skipped = slot + 1;
	     skipped <= &ring->slots[ring->last]; skipped++)
		/* Relaxed: the stamp below releases it. */
		atomic_store_explicit(&skipped->stamp, 0, memory_order_relaxed);
	slot->op = SMR_OP_WRAP;
	slot->flags = 0;
	slot->size = 0;
	smr_producer_publish_one(ring, slot);
	ring->pos = ((ring->pos - 1) | (SMR_RING_SLOTS - 1)) + 1;
	ring->stop = ring->pos;
	SMR_FAULT("ring-wrapped");
}

/* One slot after a command stays ours, for a wrap command or for scrubbing. */
bool smr_producer_make_room(struct smr_producer *ring, uint32_t count)
{
	uint32_t limit = head(ring) + SMR_RING_SLOTS - 1;
	uint32_t to_end = ring->last - ring->pos % SMR_RING_SLOTS;
	int32_t room = (int32_t) (limit - ring->pos);

	if (count > to_end) {
		/* Without credit for slot 0, a wrap would only wait there. */
		ring->filled |=
			limit - (ring->pos | (SMR_RING_SLOTS - 1)) <= count + 1;
		if (!grow(ring, ring->filled ? PAGE_BUDGET : PAGE_BUDGET / 2)) {
			if (room < (int32_t) to_end)
				return false;
			wrap(ring);
		}
		to_end = ring->last - ring->pos % SMR_RING_SLOTS;
		room = (int32_t) (limit - ring->pos);
	}
	if (room < (int32_t) count || count > to_end) {
		ring->filled = true;
		return false;
	}
	if (!ring->scrubbing)
		ring->stop = ring->pos + MIN(to_end, (uint32_t) room);
	return true;
}

/*
 * Payload overwrites the stamps of a command's later slots. Should such a word
 * equal the stamp that its slot will have in the next lap, the consumer could
 * take it for a command. Until that slot has passed, each command then clears
 * the stamp after it. Relaxed: only we write these words.
 */
static void scrub(struct smr_producer *ring, uint32_t count)
{
	struct smr_slot *slot = smr_producer_slot(ring);

	for (uint32_t i = 1; i < count; i++) {
		uint32_t next_stamp = ring->pos + i + SMR_RING_SLOTS + 1;

		if (unlikely(atomic_load_explicit(&slot[i].stamp,
						  memory_order_relaxed) ==
			     next_stamp)) {
			ring->scrubbing = true;
			ring->scrub_end = next_stamp;
		}
	}
	if (likely(!ring->scrubbing))
		return;
	atomic_store_explicit(&slot[count].stamp, 0, memory_order_relaxed);
	ring->stop = ring->pos + count;
	ring->scrubbing = (int32_t) (ring->scrub_end - ring->stop) > 0;
}

void smr_producer_publish(struct smr_producer *ring, uint32_t count)
{
	struct smr_slot *slot = smr_producer_slot(ring);

	scrub(ring, count);
	SMR_FAULT("command-written");
	smr_producer_publish_one(ring, slot);
	ring->pos += count - 1;
}

/* How many slots after the next one are free, up to as many as are wanted. */
static uint32_t free_ahead(const struct smr_producer *ring, uint32_t wanted)
{
	uint32_t to_end = ring->last - ring->pos % SMR_RING_SLOTS;
	uint32_t unused = SMR_RING_SLOTS - 1 - ring->last, room;

	if (!wanted || ring->stop - ring->pos > wanted)
		return wanted;
	room = head(ring) + SMR_RING_SLOTS - 1 - ring->pos;
	if (room >= SMR_RING_SLOTS)
		return 0;
	if (room > to_end)
		room -= MIN(room - to_end, unused);
	return MIN(room, wanted);
}

static void plan_warming(struct smr_producer *ring)
{
	uint32_t burst = ring->pos - ring->burst_from, next;

	if ((ring->pos ^ ring->burst_from) >= SMR_RING_SLOTS)
		burst -= MIN(burst, SMR_RING_SLOTS - 1 - ring->last);
	ring->burst_from = ring->pos;
	ring->claimed -= MIN(ring->claimed, burst);
	next = MAX(burst, ring->wanted);
	ring->wanted = 0;
	/* The consumer polls the very next slot, and would take it back. */
	ring->warm_left =
		next > 1 ? free_ahead(ring, MIN(next - 1, WARM_MAX)) : 0;
	ring->claimed = MAX(ring->claimed, ring->warm_left);
}

/*
 * Between distant cores, invalidating the consumer's copy of a line is most of
 * what a command costs. Only a store does that early: prefetchw does not. The
 * nearest lines come last, as the consumer's prefetcher takes those for as long
 * as it is reading the last burst.
 */
void smr_producer_warm(struct smr_producer *ring)
{
	struct smr_slot *slot;
	uint32_t index, count;

	if (ring->pos != ring->burst_from)
		plan_warming(ring);
	index = ring->pos % SMR_RING_SLOTS + ring->warm_left;
	if (index > ring->last)
		index -= ring->last + 1;
	count = MIN(MIN(ring->warm_left, WARM_STEP), index + 1);
	slot = &ring->slots[index];
	for (uint32_t i = 0; i < count; i++)
		(slot - i)->data = 0;
	ring->warm_left -= count;
	if (!ring->warm_left)
		ring->warmed_at = ring->pos;
}
