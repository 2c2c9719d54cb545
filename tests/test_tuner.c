/* SPDX-License-Identifier: BSD-2-Clause */
/* The tuner against a made-up machine. The bounds leave room for retuning. */
#include <criterion/criterion.h>
#include <string.h>

#include "fault.h"
#include "shm/method/tuner.h"

#define KIB ((size_t) 1024)
#define SETTLING 20000
#define WATCHED 40000

static const size_t lengths[] = {16 * KIB, 100 * KIB, 1024 * KIB, 65536 * KIB};
static const enum smr_method candidates[] = {SMR_METHOD_SAR, SMR_METHOD_SAR_NT,
					     SMR_METHOD_CMA_SPLIT};

static struct smr_tuner tuner;
static uint64_t seed = 1;

static struct smr_tuner_input input = {.may_cma = true, .idle = true};
static uint64_t ns_per_kib[SMR_METHOD_COUNT];

struct counts {
	unsigned uses[SMR_METHOD_COUNT];
	unsigned changes; /* of the method used most, in each thousand */
};

static void favour(enum smr_method winner, uint64_t best, uint64_t others)
{
	for (unsigned method = 0; method < SMR_METHOD_COUNT; method++)
		ns_per_kib[method] = method == winner ? best : others;
}

/* Costs vary by 3% either way, and now and then by an interruption. */
static enum smr_method transfer(size_t len)
{
	enum smr_method method = smr_tuner_choose(&tuner, len, input);
	uint64_t ns = ns_per_kib[method] * (len / KIB) *
		      (970 + random_below(&seed, 61)) / 1000;

	smr_tuner_record(&tuner, len, method,
			 random_below(&seed, 1000) ? ns : 10 * ns);
	return method;
}

static struct counts run(size_t len, unsigned count)
{
	struct counts counts = {0};
	unsigned leader = 0;

	for (unsigned round = 0; round < count / 1000; round++) {
		unsigned uses[SMR_METHOD_COUNT] = {0}, before = leader;

		for (int i = 0; i < 1000; i++)
			uses[transfer(len)]++;
		for (unsigned method = 0; method < SMR_METHOD_COUNT; method++) {
			counts.uses[method] += uses[method];
			leader = uses[method] > uses[leader] ? method : leader;
		}
		counts.changes += round && leader != before;
	}
	return counts;
}

static void expect_to_settle_on(enum smr_method winner, size_t len)
{
	unsigned uses;

	run(len, SETTLING);
	uses = run(len, WATCHED).uses[winner];
	cr_expect_gt(uses, WATCHED / 10 * 9, "method %d, %zu bytes: %u uses",
		     winner, len, uses);
}

Test(tuner, converges_on_the_cheapest_method)
{
	for (size_t i = 0; i < ARRAY_SIZE(candidates); i++) {
		memset(&tuner, 0, sizeof(tuner));
		favour(candidates[i], 100, 150);
		for (size_t size = 0; size < ARRAY_SIZE(lengths); size++)
			expect_to_settle_on(candidates[i], lengths[size]);
	}
}

Test(tuner, converges_with_never_an_idle_moment)
{
	input.idle = false;
	favour(SMR_METHOD_SAR, 100, 150);
	expect_to_settle_on(SMR_METHOD_SAR, 1024 * KIB);
}

Test(tuner, follows_when_the_best_method_gets_slower)
{
	for (size_t size = 0; size < ARRAY_SIZE(lengths); size++) {
		favour(SMR_METHOD_SAR, 100, 200);
		run(lengths[size], SETTLING);
		favour(SMR_METHOD_CMA_SPLIT, 200, 400);
		expect_to_settle_on(SMR_METHOD_CMA_SPLIT, lengths[size]);
	}
}

Test(tuner, follows_when_only_a_loser_gets_faster)
{
	for (size_t size = 0; size < ARRAY_SIZE(lengths); size++) {
		favour(SMR_METHOD_SAR, 100, 150);
		run(lengths[size], SETTLING);
		favour(SMR_METHOD_SAR_NT, 50, 100);
		expect_to_settle_on(SMR_METHOD_SAR_NT, lengths[size]);
	}
}

Test(tuner, follows_when_the_cores_move_apart_and_back)
{
	for (int move = 0; move < 3; move++) {
		enum smr_method winner =
			move % 2 ? SMR_METHOD_SAR_NT : SMR_METHOD_SAR;

		input.far = move % 2;
		favour(winner, 100, 200);
		expect_to_settle_on(winner, 1024 * KIB);
	}
}

Test(tuner, does_not_oscillate_between_methods_that_cost_alike)
{
	favour(SMR_METHOD_SAR, 100, 101);
	for (size_t size = 0; size < ARRAY_SIZE(lengths); size++)
		cr_expect_leq(run(lengths[size], WATCHED).changes, 2,
			      "%zu bytes", lengths[size]);
}

Test(tuner, sizes_learn_apart)
{
	favour(SMR_METHOD_SAR, 100, 200);
	run(16 * KIB, SETTLING);
	favour(SMR_METHOD_CMA_SPLIT, 100, 200);
	run(1024 * KIB, SETTLING);
	favour(SMR_METHOD_SAR, 100, 200);
	cr_expect_gt(run(16 * KIB, 1000).uses[SMR_METHOD_SAR], 900);
}

Test(tuner, never_chooses_cma_once_it_is_refused)
{
	favour(SMR_METHOD_CMA_SPLIT, 100, 200);
	for (int before = 0; before < 100; before++) {
		struct counts counts;

		memset(&tuner, 0, sizeof(tuner));
		input.may_cma = true;
		for (int i = 0; i < before; i++)
			transfer(lengths[1 + before % 2]);
		input.may_cma = false;
		counts = run(lengths[1 + before % 2], 2000);
		cr_assert_eq(counts.uses[SMR_METHOD_CMA_SPLIT], 0);
		cr_assert_eq(counts.uses[SMR_METHOD_CMA], 0);
	}
}

Test(tuner, a_method_that_fails_is_seldom_tried_again)
{
	for (int idle = 0; idle < 2; idle++) {
		unsigned failures = 0;

		memset(&tuner, 0, sizeof(tuner));
		input.idle = idle;
		for (int i = 0; i < 2000; i++) {
			enum smr_method method =
				smr_tuner_choose(&tuner, 1024 * KIB, input);

			if (method <= SMR_METHOD_SAR_NT) {
				smr_tuner_record(&tuner, 1024 * KIB, method,
						 99999);
			} else {
				smr_tuner_record_failure(&tuner, 1024 * KIB);
				failures++;
			}
		}
		cr_expect(failures && failures <= 3, "%u failures", failures);
	}
}

Test(tuner, an_exchange_from_the_heap_takes_the_cheaper_of_one_copy_and_two)
{
	input = (struct smr_tuner_input){
		.may_map = true, .is_exchange = true, .idle = true};
	favour(SMR_METHOD_SAR, 100, 200);
	expect_to_settle_on(SMR_METHOD_SAR, 1024 * KIB);
	favour(SMR_METHOD_MAPPED, 50, 100);
	expect_to_settle_on(SMR_METHOD_MAPPED, 1024 * KIB);
}

Test(tuner, distance_only_sets_the_first_guess)
{
	input.far = true;
	favour(SMR_METHOD_SAR, 100, 200);
	expect_to_settle_on(SMR_METHOD_SAR, 1024 * KIB);
}

Test(tuner, recovers_from_costs_that_a_damaged_peer_made_up)
{
	for (int i = 0; i < 300; i++)
		smr_tuner_record(&tuner, 1024 * KIB,
				 smr_tuner_choose(&tuner, 1024 * KIB, input),
				 random_below(&seed, 2) ? 1 : UINT64_MAX);
	favour(SMR_METHOD_SAR, 100, 200);
	expect_to_settle_on(SMR_METHOD_SAR, 1024 * KIB);
}

Test(tuner, finds_a_better_method_within_a_few_hundred_payloads)
{
	for (size_t i = 0; i < ARRAY_SIZE(candidates); i++) {
		memset(&tuner, 0, sizeof(tuner));
		favour(candidates[i], 100, 140);
		cr_expect_gt(run(100 * KIB, 1000).uses[candidates[i]], 600);
	}
}

Test(tuner, cores_that_move_back_find_the_method_that_they_left)
{
	favour(SMR_METHOD_CMA_SPLIT, 100, 200);
	run(100 * KIB, 1000);
	input.far = true;
	cr_expect_eq(transfer(100 * KIB), SMR_METHOD_SAR_NT);
	input.far = false;
	cr_expect_eq(transfer(100 * KIB), SMR_METHOD_CMA_SPLIT);
}

Test(tuner, a_first_burst_to_a_far_peer_goes_by_cma)
{
	input.far = true;
	cr_expect_eq(smr_tuner_choose(&tuner, 1024 * KIB, input),
		     SMR_METHOD_SAR_NT);
	input.idle = false;
	cr_expect_eq(smr_tuner_choose(&tuner, 1024 * KIB, input),
		     SMR_METHOD_CMA_SPLIT);
}

Test(tuner, the_bulk_pool_is_not_judged_while_it_is_cold)
{
	favour(SMR_METHOD_CMA_SPLIT, 100, 150);
	run(16 * KIB, 1000);
	input.bulk = true;
	for (size_t sent = 0; sent < SMR_BULK_SIZE; sent += 16 * KIB)
		cr_assert_eq(transfer(16 * KIB), SMR_METHOD_SAR);
	ns_per_kib[SMR_METHOD_SAR] = 50;
	cr_expect_gt(run(16 * KIB, 1000).uses[SMR_METHOD_SAR], 900);
}

Test(tuner, follows_a_sharp_rise_in_cost_within_a_few_trials)
{
	unsigned uses = 0;

	input.far = true;
	favour(SMR_METHOD_CMA_SPLIT, 40, 100);
	run(1024 * KIB, 1000);
	favour(SMR_METHOD_SAR_NT, 100, 400);
	for (int i = 0; i < 200; i++)
		uses += transfer(1024 * KIB) == SMR_METHOD_SAR_NT;
	cr_expect_gt(uses, 100);
}
