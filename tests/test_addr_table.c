/* SPDX-License-Identifier: BSD-2-Clause */
#include <criterion/criterion.h>
#include <rdma/fi_errno.h>
#include <stdio.h>

#include "core/addr_table.h"
#include "fault.h"

#define SLOTS 300
#define NAMES 200
#define THREADS 4

static struct smr_addr_table table;

static void setup(void)
{
	smr_addr_table_init(&table);
}

static void teardown(void)
{
	smr_addr_table_destroy(&table);
}

TestSuite(addr_table, .init = setup, .fini = teardown);

static struct smr_name name_of(int number)
{
	struct smr_name name = {0};

	snprintf(name.text, sizeof(name.text), "fi_smr://%d", number);
	return name;
}

/* The model: the number of each slot's name, or 0 if the slot is free. */
static int model[SLOTS + 1];

static fi_addr_t model_find(int number)
{
	for (fi_addr_t addr = 0; addr <= SLOTS; addr++) {
		if (model[addr] == number)
			return addr;
	}
	return FI_ADDR_NOTAVAIL;
}

static bool step_agrees(fi_addr_t slot, int number, bool insert)
{
	struct smr_name name = name_of(number), held = name_of(model[slot]);
	fi_addr_t addr = FI_ADDR_NOTAVAIL;
	int expected = model[slot] ? 0 : -FI_EINVAL;

	smr_addr_table_source(&table, &name, &addr);
	if (addr != model_find(number))
		return false;
	if (insert && model_find(0) < SLOTS) {
		if (smr_addr_table_insert(&table, &name, NULL, &addr) ||
		    addr != model_find(0))
			return false;
		model[addr] = number;
		return true;
	}
	model[slot] = 0;
	return smr_addr_table_name(&table, slot, &name) == expected &&
	       (expected || smr_name_equal(&name, &held)) &&
	       smr_addr_table_remove(&table, slot) == expected;
}

Test(addr_table, agrees_with_a_naive_model)
{
	uint64_t seed = 1;

	for (int step = 0; step < 30000; step++) {
		/* The table fills and drains by turns. */
		bool insert =
			random_below(&seed, 10) < (step / 3000 % 2 ? 1 : 6);
		fi_addr_t slot = random_below(&seed, SLOTS);

		if (!step_agrees(slot, 1 + random_below(&seed, NAMES), insert))
			cr_assert_fail("step %d", step);
	}
}

Test(addr_table, user_ids_are_reported_and_changes_counted)
{
	struct smr_name name = name_of(1);
	fi_addr_t addr, id = 77, reported;

	cr_assert_eq(smr_addr_table_insert(&table, &name, &id, &addr), 0);
	cr_assert(smr_addr_table_source(&table, &name, &reported));
	cr_expect_eq(reported, 77);
	cr_assert_eq(smr_addr_table_set_user_id(&table, addr, 78), 0);
	cr_assert(smr_addr_table_source(&table, &name, &reported));
	cr_expect_eq(reported, 78);
	cr_expect_eq(table.removals, 0);

	cr_expect_eq(smr_addr_table_remove(&table, 1ULL << 32), -FI_EINVAL);
	cr_expect_eq(smr_addr_table_remove(&table, addr), 0);
	cr_expect_eq(smr_addr_table_set_user_id(&table, addr, 79), -FI_EINVAL);
	cr_expect_eq(table.changes, 3);
	cr_expect_eq(table.removals, 1);
}

Test(addr_table, a_failed_growth_loses_nothing)
{
	int failures = 0;
	fi_addr_t addr;

	for (int i = 0; i < 40; i++) {
		struct smr_name name = name_of(i);
		int ret = -FI_ENOMEM;

		for (size_t skip = 0; ret == -FI_ENOMEM; skip++) {
			fault_fail_allocations(skip, 1);
			ret = smr_addr_table_insert(&table, &name, NULL, &addr);
			fault_fail_allocations(0, 0);
			failures += !!ret;
		}
	}
	cr_expect_geq(failures, 2);
	for (fi_addr_t i = 0; i < 40; i++) {
		struct smr_name name = name_of(i);

		cr_expect(smr_addr_table_source(&table, &name, &addr) &&
			  addr == i);
	}
}

/* Gives NULL if every name that it inserts is found again. */
static void *insert_many(void *first)
{
	fi_addr_t addr, reported;

	for (int i = 0; i < 2000; i++) {
		struct smr_name name = name_of(*(int *) first + i);

		if (smr_addr_table_insert(&table, &name, NULL, &addr) ||
		    !smr_addr_table_source(&table, &name, &reported) ||
		    reported != addr)
			return first;
	}
	return NULL;
}

Test(addr_table, threads_share_it_while_it_grows)
{
	pthread_t threads[THREADS];
	int firsts[THREADS];
	void *failed;

	for (int i = 0; i < THREADS; i++) {
		firsts[i] = i * 2000;
		cr_assert_eq(pthread_create(&threads[i], NULL, insert_many,
					    &firsts[i]),
			     0);
	}
	for (int i = 0; i < THREADS; i++) {
		pthread_join(threads[i], &failed);
		cr_expect_null(failed);
	}
	cr_expect_eq(table.changes, THREADS * 2000);
}
