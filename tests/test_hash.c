/* SPDX-License-Identifier: BSD-2-Clause */
#include <criterion/criterion.h>

#include "fault.h"
#include "util/hash.h"

enum {
	NODES = 600,
	KEYS = 200
};

static struct hash_table table;
static struct hash_node nodes[NODES];
static bool present[NODES];

static void check_key(size_t key)
{
	struct hash_node *node = hash_first(&table, hash_mix(key));
	int missing = 0;

	for (size_t i = key; i < NODES; i += KEYS)
		missing += present[i];
	for (; node; node = hash_next(node), missing--)
		cr_assert(present[node - nodes] &&
			  (size_t) (node - nodes) % KEYS == key);
	cr_assert_eq(missing, 0);
}

static void churn(uint64_t seed)
{
	for (int step = 0; step < 3000; step++) {
		size_t i = random_below(&seed, NODES);

		if (present[i])
			hash_remove(&table, &nodes[i]);
		else
			hash_insert(&table, &nodes[i], hash_mix(i % KEYS));
		present[i] = !present[i];
		check_key(i % KEYS);
	}
	for (size_t key = 0; key < KEYS; key++)
		check_key(key);
}

Test(hash, finds_exactly_the_nodes_of_a_hash)
{
	cr_assert_null(hash_first(&table, 0));
	churn(1);
	cr_assert_geq(table.mask + 1, table.count);
	hash_destroy(&table);
	cr_assert_null(hash_first(&table, hash_mix(1)));
}

Test(hash, works_without_memory_and_grows_later)
{
	fault_fail_allocations(0, SIZE_MAX);
	churn(2);
	cr_assert_null(table.buckets);
	fault_fail_allocations(0, 0);
	churn(3);
	cr_assert_geq(table.mask + 1, table.count);
	hash_destroy(&table);
}

Test(hash, every_byte_and_the_length_count)
{
	char key[21] = {0};

	for (size_t len = 1; len < sizeof(key); len++) {
		uint64_t plain = hash_bytes(key, len);

		cr_assert_neq(plain, hash_bytes(key, len - 1));
		for (size_t i = 0; i <= len; i++) {
			key[i] = 1;
			cr_assert_eq(hash_bytes(key, len) == plain, i == len);
			key[i] = 0;
		}
	}
}
