/* SPDX-License-Identifier: BSD-2-Clause */
#include <criterion/criterion.h>
#include <stdlib.h>
#include <string.h>

#include "core/match.h"
#include "fault.h"

/* Open MPI's layout: protocol bits, communicator, then the user's tag. */
#define PROTOCOL_BITS (UINT64_C(3) << 32)
#define USER_BITS UINT64_C(0x7fffffff)

enum {
	MODEL_MAX = 400,
	BULK = 100000
};

static struct smr_recv_queue recvs;
static struct smr_msg_queue msgs;
static const char peers[BULK];

static void queues_open(void)
{
	smr_recv_queue_init(&recvs);
	smr_msg_queue_init(&msgs);
}

static void queues_close(void)
{
	smr_recv_queue_destroy(&recvs);
	smr_msg_queue_destroy(&msgs);
}

TestSuite(match, .init = queues_open, .fini = queues_close);

/* The naive queue: an array, oldest first. */
struct model {
	bool of_recvs;
	struct smr_match_entry *entries[MODEL_MAX], *spare[MODEL_MAX];
	struct smr_match_entry storage[MODEL_MAX];
	size_t count;
	uint64_t seed, random;
	uint64_t tags, sources, masks;
};

static struct smr_match_entry model_draw(struct model *model, bool recv)
{
	static const uint64_t usual[] = {PROTOCOL_BITS, 0,
					 PROTOCOL_BITS | USER_BITS, UINT64_MAX};
	uint64_t *random = &model->random;
	uint64_t mask = random_below(random, model->masks);
	struct smr_match_entry entry = {
		.tag = random_below(random, model->tags),
		.ignore = mask < ARRAY_SIZE(usual) ? usual[mask] : mask,
		.source = &peers[random_below(random, model->sources)],
	};

	entry.tag |= random_below(random, 2) << 32;
	entry.tag |= random_below(random, 3) << 40;
	if (recv && !random_below(random, 4))
		entry.source = NULL;
	return entry;
}

static size_t model_find(const struct model *model,
			 const struct smr_match_entry *probe)
{
	size_t i = 0;

	for (; i < model->count; i++) {
		const struct smr_match_entry *entry = model->entries[i];
		const struct smr_match_entry *recv =
			model->of_recvs ? entry : probe;

		if ((entry->tag | recv->ignore) ==
			    (probe->tag | recv->ignore) &&
		    (!recv->source || entry->source == probe->source))
			break;
	}
	return i;
}

static void model_add(struct model *model)
{
	struct smr_match_entry *entry = model->spare[model->count];

	*entry = model_draw(model, model->of_recvs);
	model->entries[model->count++] = entry;
	if (model->of_recvs)
		smr_recv_queue_add(&recvs, entry);
	else
		smr_msg_queue_add(&msgs, entry);
}

static void model_remove(struct model *model, size_t i)
{
	struct smr_match_entry *entry = model->entries[i];

	if (model->of_recvs)
		smr_recv_queue_remove(&recvs, entry);
	else
		smr_msg_queue_remove(&msgs, entry);
	memset(entry, 0xa5, sizeof(*entry));
	model->spare[--model->count] = entry;
	for (; i < model->count; i++)
		model->entries[i] = model->entries[i + 1];
}

static void model_search(struct model *model)
{
	struct smr_match_entry probe = model_draw(model, !model->of_recvs);
	size_t i = model_find(model, &probe);
	struct smr_match_entry *want =
		i < model->count ? model->entries[i] : NULL;
	bool right;

	if (model->of_recvs)
		right = smr_recv_queue_find(&recvs, probe.source, probe.tag) ==
				want &&
			smr_recv_queue_first_if(&recvs, probe.source,
						probe.tag) == (i ? NULL : want);
	else
		right = smr_msg_queue_find(&msgs, &probe) == want;
	if (!right)
		cr_assert_fail("seed %d: wrong match", (int) model->seed);
	/* Otherwise it was a peek. */
	if (want && random_below(&model->random, 4))
		model_remove(model, i);
}

static void model_step(struct model *model, size_t depth)
{
	uint64_t dice = random_below(&model->random, 10);

	if (dice < 5 && model->count < depth)
		model_add(model);
	else if (dice < 9)
		model_search(model);
	else if (model->count)
		model_remove(model, random_below(&model->random, model->count));
}

static void model_run(uint64_t seed, bool starve)
{
	static const uint64_t masks[] = {1, 2, 3, 4, 12, 60};
	struct model model = {
		.of_recvs = seed % 2, .seed = seed, .random = seed};
	size_t i;

	model.tags = UINT64_C(1) << random_below(&model.random, 11);
	model.sources = 1 + random_below(&model.random, 8);
	for (i = 0; i < MODEL_MAX; i++)
		model.spare[i] = &model.storage[i];

	for (int phase = 0; phase < 12; phase++) {
		size_t depth = random_below(&model.random, MODEL_MAX);

		model.masks =
			masks[random_below(&model.random, ARRAY_SIZE(masks))];
		if (starve)
			fault_fail_allocations(random_below(&model.random, 4),
					       phase % 3 ? SIZE_MAX : 1);
		while (model.count < depth / 2)
			model_add(&model);
		for (int step = 0; step < 1000; step++)
			model_step(&model, depth);
	}
	fault_fail_allocations(0, 0);

	i = 0;
	dlist_foreach(model.of_recvs ? &recvs.order : &msgs.order,
		      struct smr_match_entry, entry, order)
		if (i == model.count || entry != model.entries[i++])
			cr_assert_fail("seed %d: wrong order", (int) seed);
	while (model.count)
		model_remove(&model, 0);
	cr_assert(smr_recv_queue_empty(&recvs) && smr_msg_queue_empty(&msgs));
	queues_close();
}

Test(match, agrees_with_a_naive_model)
{
	for (uint64_t seed = 0; seed < 100; seed++)
		model_run(seed, false);
}

Test(match, agrees_with_it_when_allocations_fail)
{
	for (uint64_t seed = 100; seed < 200; seed++)
		model_run(seed, true);
}

Test(match, shallow_queues_allocate_nothing)
{
	struct smr_match_entry entries[8], other = {.tag = 9};
	size_t before = fault_allocation_count();

	for (size_t i = 0; i < 8; i++) {
		entries[i] =
			(struct smr_match_entry){.tag = i, .source = peers};
		if (i % 2)
			smr_recv_queue_add(&recvs, &entries[i]);
		else
			smr_msg_queue_add(&msgs, &entries[i]);
	}
	cr_assert_null(smr_recv_queue_find(&recvs, peers, other.tag));
	cr_assert_null(smr_msg_queue_find(&msgs, &other));
	cr_assert_eq(fault_allocation_count(), before);
}

/* Thirds that differ in tag, differ only in source, and do not differ. */
static struct smr_match_entry *bulk_entries(void)
{
	struct smr_match_entry *entries = calloc(BULK, sizeof(*entries));

	cr_assert_not_null(entries);
	for (size_t i = 0; i < BULK; i++) {
		entries[i].tag = i % 3 == 0 ? i : 0;
		entries[i].source = &peers[i % 3 == 1 ? i : 0];
	}
	return entries;
}

static size_t longest_chain(const struct hash_table *table)
{
	size_t longest = 0;

	for (size_t i = 0; i <= table->mask; i++) {
		size_t length = 0;

		for (struct hash_node *at = table->buckets[i]; at;
		     at = at->next)
			length++;
		longest = MAX(longest, length);
	}
	return longest;
}

/* The cost of a search is its hash chains and the entries past the cursor. */
Test(match, bulk_receives_leave_nothing_to_walk)
{
	struct smr_match_entry *entries = bulk_entries();

	for (size_t i = 0; i < BULK; i++) {
		entries[i].ignore = PROTOCOL_BITS | (i % 5 ? 0 : USER_BITS);
		if (i % 7 == 0)
			entries[i].source = NULL;
		smr_recv_queue_add(&recvs, &entries[i]);
	}
	cr_assert_null(smr_recv_queue_find(&recvs, peers, UINT64_MAX));
	cr_assert_eq(recvs.index->cursor, recvs.order.prev);
	cr_assert_eq(recvs.index->view_count, 4);
	cr_assert_lt(longest_chain(&recvs.index->table), 16);
	free(entries);
}

static bool msg_view_is_complete(const struct smr_match_entry *recv)
{
	struct smr_match_view *view;

	cr_assert_null(smr_msg_queue_find(&msgs, recv));
	view = smr_match_view_find(msgs.index, recv);
	return view && view->cursor == msgs.order.prev;
}

Test(match, bulk_messages_leave_nothing_to_walk)
{
	struct smr_match_entry *entries = bulk_entries();

	for (size_t i = 0; i < BULK; i++)
		smr_msg_queue_add(&msgs, &entries[i]);
	for (int i = 0; i < 4; i++)
		cr_assert(msg_view_is_complete(&(struct smr_match_entry){
			.tag = UINT64_MAX,
			.ignore = PROTOCOL_BITS | (i & 1 ? USER_BITS : 0),
			.source = i & 2 ? peers : NULL}));
	cr_assert_lt(longest_chain(&msgs.index->table), 16);
	free(entries);
}

Test(match, a_busy_view_replaces_a_stale_one)
{
	struct smr_match_entry *entries = bulk_entries();
	struct smr_match_entry recv = {.tag = UINT64_MAX};

	for (size_t i = 0; i < 100; i++)
		smr_msg_queue_add(&msgs, &entries[i]);
	for (; recv.ignore < SMR_MATCH_VIEW_MAX; recv.ignore++)
		cr_assert(msg_view_is_complete(&recv));
	cr_assert_not(msg_view_is_complete(&recv));
	for (int i = 0; i < 1000; i++)
		smr_msg_queue_find(&msgs, &recv);
	cr_assert(msg_view_is_complete(&recv));
	free(entries);
}
