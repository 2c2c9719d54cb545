/* SPDX-License-Identifier: BSD-2-Clause */
#include <stdio.h>

#include "core/peer_map.h"
#include "fault.h"
#include "plugin.h"

static struct smr_addr_table table;
static struct smr_map map;

static void setup(void)
{
	plugin_setup();
	smr_addr_table_init(&table);
	smr_map_init(&map);
	map.table = &table;
}

static void teardown(void)
{
	smr_map_destroy(&map);
	smr_addr_table_destroy(&table);
	plugin_teardown();
}

TestSuite(map, .init = setup, .fini = teardown);

static struct smr_peer *get(unsigned number)
{
	struct smr_name name = {""};

	snprintf(name.text, sizeof(name.text), SMR_NAME_PREFIX "%u", number);
	return smr_map_get(&map, &name);
}

static fi_addr_t insert(const struct smr_name *name, const fi_addr_t *user_id)
{
	fi_addr_t addr;

	cr_assert_eq(smr_addr_table_insert(&table, name, user_id, &addr), 0);
	return addr;
}

static struct smr_peer *resolve(fi_addr_t addr)
{
	struct smr_peer *peer;

	cr_assert_eq(smr_map_resolve(&map, addr, &peer), 0);
	return peer;
}

Test(map, has_one_peer_for_each_of_many_names)
{
	static struct smr_peer *peers[5000];

	for (unsigned i = 0; i < ARRAY_SIZE(peers); i++)
		peers[i] = get(i);
	for (unsigned i = 0; i < ARRAY_SIZE(peers); i++) {
		if (get(i) != peers[i] || peers[i]->refs != 2)
			cr_assert_fail("peer %u is wrong", i);
		smr_map_put(&map, peers[i]);
		smr_map_put(&map, peers[i]);
	}
	cr_expect(dlist_empty(&map.unlinked));
}

Test(map, a_directed_receive_holds_its_peer)
{
	struct smr_peer *peer = get(1);

	peer->recvs = 1;
	smr_map_put(&map, peer);
	cr_assert_not(dlist_empty(&map.unlinked));
	peer->recvs = 0;
	smr_map_prune(&map, peer);
	cr_expect(dlist_empty(&map.unlinked));
}

Test(map, two_addresses_of_a_name_lead_to_the_peer_already_known)
{
	struct smr_peer *peer = get(1);
	fi_addr_t first = insert(&peer->name, NULL);

	cr_expect_null(smr_map_cached(&map, first));
	cr_expect_eq(resolve(first), peer);
	cr_expect_eq(smr_map_cached(&map, first), peer);
	cr_expect_eq(resolve(insert(&peer->name, NULL)), peer);
}

Test(map, an_address_that_is_reused_leads_to_the_new_name)
{
	struct smr_peer *old = get(1), *new = get(2), *found;
	fi_addr_t addr = insert(&old->name, NULL);

	resolve(addr);
	cr_assert_eq(smr_addr_table_remove(&table, addr), 0);
	cr_expect_null(smr_map_cached(&map, addr));
	cr_expect_eq(smr_map_resolve(&map, addr, &found), -FI_EINVAL);
	cr_expect(plugin_logged("not in the address vector"));
	cr_expect_eq(old->refs, 1);
	cr_assert_eq(insert(&new->name, NULL), addr);
	cr_expect_eq(resolve(addr), new);
}

Test(map, the_reported_source_follows_the_table)
{
	struct smr_peer *peer = get(1);
	fi_addr_t user_id = 77, source, addr;

	cr_expect_not(smr_map_source(&map, peer, &source));
	addr = insert(&peer->name, &user_id);
	cr_expect(smr_map_source(&map, peer, &source));
	cr_expect_eq(source, user_id);
	cr_assert_eq(smr_addr_table_remove(&table, addr), 0);
	cr_expect_not(smr_map_source(&map, peer, &source));
	cr_expect_eq(source, FI_ADDR_NOTAVAIL);
}

Test(map, resolving_recovers_from_each_failed_allocation)
{
	fi_addr_t addr = insert(&(struct smr_name){SMR_NAME_PREFIX "a"}, NULL);
	struct smr_peer *peer;

	for (size_t skip = 0; skip < 2; skip++) {
		fault_fail_allocations(skip, 1);
		cr_assert_eq(smr_map_resolve(&map, addr, &peer), -FI_ENOMEM);
	}
	cr_expect_str_eq(resolve(addr)->name.text, SMR_NAME_PREFIX "a");
}
