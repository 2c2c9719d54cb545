/* SPDX-License-Identifier: BSD-2-Clause */
/* The response queue, with both ends played from one thread. */
#include <criterion/criterion.h>
#include <string.h>

#include "fault.h"
#include "shm/wire/response.h"

#define MOST (SMR_RESPONSES_OWED + SMR_RESPONSES_SPARE)

static struct smr_channel channel;
static struct smr_response_cursor head, tail;
static uint64_t given, taken;

static uint32_t id_of(uint64_t number)
{
	return ~number % (1U << SMR_ID_BITS);
}

static void put(void)
{
	smr_response_put(&channel, &tail,
			 (struct smr_resp){id_of(given), ~given % 4, given});
	given++;
}

/* Assertions are slow, so only a failure makes one. */
static bool take(void)
{
	struct smr_resp resp;
	bool found = smr_response_take(&channel, &head, &resp);

	if (found != (taken < given))
		cr_assert_fail("wrongly %s at count %u",
			       found ? "ready" : "empty", head.count);
	if (found && (resp.value != taken || resp.id != id_of(taken) ||
		      resp.code != ~taken % 4))
		cr_assert_fail("the wrong response at count %u", head.count);
	taken += found;
	return found;
}

static void set_count(uint32_t count)
{
	head.count = tail.count = count;
	atomic_store_explicit(&channel.response_head, count,
			      memory_order_relaxed);
}

static void play(uint64_t seed, int steps)
{
	for (int step = 0; step < steps; step++) {
		uint64_t burst = random_below(&seed, step % 97 ? 20 : MOST);

		if (random_below(&seed, 2))
			while (burst-- && given - taken < MOST)
				put();
		else
			while (burst-- && take())
				;
	}
	while (take())
		;
	cr_assert_eq(taken, given);
}

Test(response, keeps_order_under_any_lag)
{
	play(1, 50000);
}

Test(response, holds_all_that_can_be_owed_from_any_slot)
{
	for (unsigned round = 0; round < 3 * SMR_RESPONSE_TURN; round++) {
		for (unsigned i = 0; i < MOST; i++)
			put();
		cr_assert_eq(smr_response_backlog(&channel, &tail), MOST);
		while (take())
			;
		put();
		take();
	}
}

Test(response, stays_in_its_first_page_when_kept_up_with)
{
	for (int i = 0; i < 1000; i++) {
		put();
		take();
	}
	for (unsigned i = SMR_RESPONSE_TURN; i < SMR_RESPONSE_SLOTS; i++)
		if (smr_response_at(&channel, i)->id)
			cr_assert_fail("slot %u was written", i);
}

Test(response, keeps_order_when_thrifty)
{
	head.compact = tail.compact = true;
	set_count(UINT32_MAX - 1000);
	play(2, 20000);
}

Test(response, leaves_its_first_page_only_for_depth_when_thrifty)
{
	head.compact = tail.compact = true;
	for (unsigned round = 0; round < 1000; round++) {
		for (unsigned i = 0; i <= round % (SMR_RESPONSE_TURN - 1); i++)
			put();
		while (take())
			;
		cr_assert_lt(tail.index, SMR_RESPONSE_TURN);
	}
}

Test(response, survives_the_wrap_around_of_its_count)
{
	for (uint32_t before = 0; before < 3 * SMR_RESPONSE_TURN; before++) {
		memset(&channel, 0, sizeof(channel));
		head.index = tail.index = 0;
		set_count(UINT32_MAX - before);
		play(before, 200);
	}
}

/* The same counts come again after 2^32 responses in the first page. */
Test(response, leaves_no_stamp_for_a_later_count_to_meet)
{
	for (int round = 0; round < 2; round++) {
		set_count(0);
		for (int i = 0; i < 100; i++) {
			put();
			if (round && i > (int) SMR_RESPONSE_TURN)
				while (i % 2 == 0 && take())
					;
		}
		while (take())
			;
		do {
			put();
			take();
		} while (tail.index != SMR_RESPONSE_TURN - 1);
		head.index = tail.index = 0;
	}
	cr_assert_eq(taken, given);
}
