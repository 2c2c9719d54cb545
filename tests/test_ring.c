/* SPDX-License-Identifier: BSD-2-Clause */
/* The command queue, with both ends played from one thread. */
#include <criterion/criterion.h>
#include <string.h>

#include "fault.h"
#include "shm/wire/ring.h"

#define STEPS 40000
#define PAGE_SLOTS (4096 / CACHE_LINE)

static struct smr_channel channel;
static struct smr_header header;
static struct smr_producer producer;
static struct smr_consumer consumer;
static uint64_t sent, received, wraps;

/* Whether each payload word is the stamp that its slot expects next lap. */
static bool forging;

/* The start of a lap, so that both ends can begin just short of 2^32. */
static void start_at(uint32_t pos)
{
	smr_producer_init(&producer, &channel, &header);
	smr_consumer_init(&consumer, &channel);
	producer.pos = producer.stop = consumer.pos = pos;
	smr_consumer_credit(&consumer, &channel);
}

static void setup(void)
{
	start_at(0);
}

TestSuite(ring, .init = setup);

static uint32_t payload_word(uint32_t pos, uint64_t number)
{
	return forging ? pos + SMR_RING_SLOTS + 1 : (uint32_t) ~number;
}

static uint32_t stamp_of(struct smr_slot *slot)
{
	return atomic_load_explicit(&slot->stamp, memory_order_relaxed);
}

/* Takes the fast way whenever a send would. */
static bool produce(uint32_t count)
{
	bool fast = count == 1 && smr_producer_has(&producer, 1);
	struct smr_slot *slot = smr_producer_reserve(&producer, count);

	if (!slot)
		return false;
	slot->op = SMR_OP_MSG;
	slot->size = (uint16_t) count;
	slot->data = sent + 1;
	for (uint32_t i = 1; i < count; i++)
		atomic_store_explicit(&slot[i].stamp,
				      payload_word(producer.pos + i, sent),
				      memory_order_relaxed);
	if (fast)
		smr_producer_publish_one(&producer, slot);
	else
		smr_producer_publish(&producer, count);
	sent++;
	return true;
}

/* Assertions are slow, so only a failure makes one. */
static bool consume(void)
{
	struct smr_slot *slot = smr_consumer_peek(&consumer);

	if (!slot)
		return false;
	if (consumer.pos == producer.pos)
		cr_assert_fail("a command that nobody sent, at %u",
			       consumer.pos);
	if (slot->op == SMR_OP_WRAP) {
		smr_consumer_wrap(&consumer);
		wraps++;
		return true;
	}
	if (slot->data != received + 1 ||
	    !smr_consumer_open(&consumer, slot->size))
		cr_assert_fail("the wrong command at %u", consumer.pos);
	for (uint32_t i = 1; i < slot->size; i++)
		if (stamp_of(&slot[i]) !=
		    payload_word(consumer.pos + i, received))
			cr_assert_fail("a payload overwritten at %u",
				       consumer.pos);
	consumer.pos += slot->size;
	received++;
	return true;
}

static void drain(void)
{
	while (consume())
		;
	smr_consumer_credit(&consumer, &channel);
}

static uint32_t pages_added(void)
{
	return atomic_load_explicit(&header.ring_pages, memory_order_relaxed);
}

static void spend_budget(uint32_t pages)
{
	atomic_store_explicit(&header.ring_pages, pages, memory_order_relaxed);
}

/* Either end runs in bursts, and credit lags, so the ring fills and empties. */
static void play(uint64_t seed)
{
	for (int step = 0; step < STEPS; step++) {
		uint64_t burst = random_below(&seed, step % 64 ? 4 : 400);
		uint64_t most = step / 512 % 2 ? SMR_RING_COMMAND_SLOTS : 2;

		if (random_below(&seed, 2))
			while (burst-- &&
			       produce(1 + random_below(&seed, most)))
				;
		else
			while (burst-- && consume())
				;
		if (!random_below(&seed, 3))
			smr_consumer_credit(&consumer, &channel);
		if (step % 3 && smr_producer_is_cold(&producer))
			smr_producer_warm(&producer);
	}
	drain();
	cr_assert_eq(received, sent);
	cr_assert_gt(wraps, 100);
}

Test(ring, shows_a_command_only_once_it_is_published)
{
	cr_assert_not_null(smr_producer_reserve(&producer, 3));
	cr_assert_null(smr_consumer_peek(&consumer));
	cr_assert(produce(3));
	cr_assert(consume());
	cr_assert_not(smr_producer_consumed(&producer, 3));
	drain();
	cr_assert(smr_producer_consumed(&producer, 3));
	cr_assert_eq(received, 1);
}

Test(ring, refuses_when_full_and_loses_nothing)
{
	while (produce(1))
		;
	cr_assert_gt(sent, SMR_RING_SLOTS - PAGE_SLOTS);
	while (consume())
		;
	cr_assert_not(produce(1), "slots were reused without credit");
	drain();
	cr_assert(produce(1));
	drain();
	cr_assert_eq(received, sent);
}

Test(ring, keeps_order_and_payloads_over_many_laps)
{
	play(1);
}

Test(ring, keeps_to_one_page_once_the_budget_is_spent)
{
	const struct smr_slot *beyond = &channel.slots[producer.last + 1];
	static const struct smr_slot blank;

	spend_budget(1 << 20);
	play(2);
	cr_assert_eq((size_t) ((char *) beyond - (char *) &channel) % 4096, 0);
	for (; beyond < &channel.slots[SMR_RING_SLOTS]; beyond++)
		cr_assert(
			!memcmp((char *) beyond, (char *) &blank, CACHE_LINE));
}

Test(ring, records_its_growth_in_channel_and_region)
{
	while (produce(1))
		;
	cr_assert_eq(pages_added(), producer.last / PAGE_SLOTS);
	cr_assert_gt(pages_added(), 0);
	cr_assert_eq(
		atomic_load_explicit(&channel.ring_pages, memory_order_relaxed),
		pages_added());
}

Test(ring, grows_beyond_the_budget_for_a_command_that_must_fit)
{
	uint32_t count = smr_ring_slots_for(SMR_INJECT_MAX);

	spend_budget(1 << 20);
	cr_assert_not(smr_producer_fits(&producer, count));
	smr_producer_force_fit(&producer, count);
	for (int i = 0; i < 20; i++) {
		if (!produce(count)) {
			drain();
			cr_assert(produce(count));
		}
		drain();
	}
	cr_assert_eq(received, 20);
}

Test(ring, never_takes_stale_payload_for_a_stamp)
{
	forging = true;
	play(3);
}

Test(ring, never_takes_stale_payload_for_a_stamp_in_one_page)
{
	forging = true;
	spend_budget(1 << 20);
	play(4);
}

Test(ring, returns_to_the_fast_way_after_a_forged_stamp_has_passed)
{
	forging = true;
	cr_assert(produce(2));
	while (wraps < 2) {
		drain();
		produce(1);
	}
	cr_assert(produce(1));
	cr_assert(smr_producer_has(&producer, 1));
}

Test(ring, survives_the_wrap_around_of_its_positions)
{
	for (uint32_t laps = 1; laps <= 3; laps++) {
		memset(&channel, 0, sizeof(channel));
		forging = laps > 1;
		start_at(-laps * SMR_RING_SLOTS);
		play(laps);
		cr_assert_lt(producer.pos, UINT32_MAX / 2);
	}
}

Test(ring, stays_inside_its_slots_whatever_the_head_says)
{
	uint64_t seed = 5;

	for (int step = 0; step < STEPS; step++) {
		uint32_t count =
			1 + random_below(&seed, SMR_RING_COMMAND_SLOTS);
		struct smr_slot *slot;

		consumer.pos = producer.pos + random_below(&seed, 4096) - 2048;
		smr_consumer_credit(&consumer, &channel);
		slot = smr_producer_reserve(&producer, count);
		if (slot && slot + count >= &channel.slots[SMR_RING_SLOTS])
			cr_assert_fail("room beyond the ring at step %d", step);
		if (slot)
			produce(count);
	}
	cr_assert_gt(sent, STEPS / 4);
}
