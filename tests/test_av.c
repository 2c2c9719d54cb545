/* SPDX-License-Identifier: BSD-2-Clause */
#include <string.h>

#include "api/av.h"
#include "api/compat.h"
#include "api/object.h"
#include "plugin.h"
#include "util/compiler.h"

static struct fid_av *av;

static void av_reopen(uint64_t flags)
{
	struct fi_av_attr attr = {.flags = flags, .count = 1};

	if (av)
		cr_assert_eq(fi_close(&av->fid), 0);
	cr_assert_eq(fi_av_open(plugin.domain, &attr, &av, NULL), 0);
	cr_assert_eq(attr.type, FI_AV_TABLE);
}

static void setup(void)
{
	plugin_setup();
	plugin_open();
	av_reopen(0);
}

static void teardown(void)
{
	cr_expect_eq(fi_close(&av->fid), 0);
	plugin_teardown();
}

TestSuite(av, .init = setup, .fini = teardown);

static void expect_name(fi_addr_t addr, const char *text)
{
	struct smr_name name;
	size_t len = sizeof(name);

	cr_assert_eq(fi_av_lookup(av, addr, &name, &len), 0);
	cr_expect_str_eq(name.text, text);
}

static fi_addr_t source_of(const struct smr_name *name)
{
	fi_addr_t reported;

	cr_assert(smr_addr_table_source(
		&owner_of(av, struct smr_av, fid)->table, name, &reported));
	return reported;
}

Test(av, takes_packed_and_padded_arrays)
{
	const struct smr_name padded[] = {{"fi_smr://c"}, {"fi_smr://d"}};
	fi_addr_t addrs[2];

	cr_expect_eq(
		fi_av_insert(av, "fi_smr://a\0fi_smr://b", 2, NULL, 0, NULL),
		2);
	cr_expect_eq(fi_av_insert(av, padded, 2, addrs, FI_MORE, NULL), 2);
	cr_expect(addrs[0] == 2 && addrs[1] == 3);
	expect_name(1, "fi_smr://b");
	expect_name(3, "fi_smr://d");
}

Test(av, a_bad_address_fails_alone)
{
	const struct smr_name names[] = {
		{"fi_smr://a"}, {""},
		{"fi_smr://"},	{"fi_smr://1@0123456789abcdef"},
		{"fi_smr://b"},
	};
	const int expected[] = {0, FI_EINVAL, FI_EINVAL, FI_EADDRNOTAVAIL, 0};
	fi_addr_t addrs[5];
	int statuses[5];

	cr_expect_eq(fi_av_insert(av, names, 5, addrs, FI_SYNC_ERR, statuses),
		     2);
	cr_expect_arr_eq(statuses, expected, sizeof(expected));
	for (int i = 1; i < 4; i++)
		cr_expect_eq(addrs[i], FI_ADDR_NOTAVAIL);
	expect_name(addrs[4], "fi_smr://b");
	cr_expect(plugin_logged("another host"));
}

Test(av, nothing_is_read_past_an_overlong_address)
{
	char text[SMR_NAME_SIZE];
	fi_addr_t addrs[2];

	memset(text, 'x', sizeof(text));
	cr_expect_eq(fi_av_insert(av, text, 2, addrs, 0, NULL), 0);
	cr_expect_eq(addrs[1], FI_ADDR_NOTAVAIL);
}

Test(av, a_removed_address_is_reused)
{
	fi_addr_t addrs[] = {99, 1};
	size_t len = 0;

	cr_assert_eq(
		fi_av_insertsym(av, "localhost", 1, "rank08", 3, NULL, 0, NULL),
		3);
	expect_name(1, "fi_smr://rank09");
	expect_name(2, "fi_smr://rank10");
	cr_expect_eq(fi_av_remove(av, addrs, 2, 0), -FI_EINVAL);
	cr_expect(plugin_logged("fi_addr 0x63"));
	cr_expect_eq(fi_av_lookup(av, 1, NULL, &len), -FI_EINVAL);
	cr_expect_eq(fi_av_insertsvc(av, NULL, "new", addrs, 0, NULL), 1);
	cr_expect_eq(addrs[0], 1);
}

Test(av, services_need_this_machine)
{
	fi_addr_t addr;
	int status;

	cr_expect_eq(fi_av_insertsvc(av, "elsewhere.invalid", "1", &addr,
				     FI_SYNC_ERR, &status),
		     0);
	cr_expect(status == FI_EADDRNOTAVAIL && addr == FI_ADDR_NOTAVAIL);
	cr_expect_eq(fi_av_insertsvc(av, "localhost", NULL, &addr, 0, NULL), 0);
	cr_expect_eq(fi_av_insertsvc(av, "fi_smr://x", NULL, &addr, 0, NULL),
		     1);
	cr_expect_eq(fi_av_insertsym(av, "localhost", 2, "1", 1, NULL, 0, NULL),
		     -FI_EINVAL);
	cr_expect_eq(fi_av_insertsym(av, "localhost", 1, "x", 2, NULL, 0, NULL),
		     -FI_EINVAL);
}

Test(av, short_buffers_get_a_part_and_the_size)
{
	char buf[16] = "...............";
	size_t len = 4;

	cr_assert_eq(fi_av_insert(av, "fi_smr://a", 1, NULL, 0, NULL), 1);
	cr_expect_eq(fi_av_lookup(av, 0, buf, &len), 0);
	cr_expect_str_eq(buf, "fi_s...........");
	cr_expect_eq(len, SMR_NAME_SIZE);
	len = 3;
	cr_expect_eq(fi_av_straddr(av, "fi_smr://a", buf, &len), buf);
	cr_expect_str_eq(buf, "fi");
	cr_expect_eq(len, sizeof("fi_smr://a"));
	fi_av_straddr(av, "a\033b", buf, &len);
	cr_expect_str_eq(buf, "a?b");
}

static int set_user_id(fi_addr_t addr, fi_addr_t id)
{
	struct smr_ops_av *ops = owner_of(av->ops, struct smr_ops_av, ops);

	/* Where the 2.x headers look for it: the eleventh word. */
	cr_assert_eq(offsetof(struct smr_ops_av, SMR_AV_SET_USER_ID),
		     10 * sizeof(void *));
	cr_assert_gt(av->ops->size, 10 * sizeof(void *));
	return ops->SMR_AV_SET_USER_ID(av, addr, id, 0);
}

Test(av, user_ids_come_with_the_insert_or_after_it)
{
	const struct smr_name name = {"fi_smr://a"};
	fi_addr_t addr = 42;

	cr_assert_eq(fi_av_insert(av, &name, 1, &addr, FI_AV_USER_ID, NULL), 1);
	cr_expect_eq(addr, 0);
	cr_expect_eq(source_of(&name), 42);
	cr_expect_eq(set_user_id(0, 43), -FI_EINVAL);

	av_reopen(FI_AV_USER_ID);
	cr_expect_eq(fi_av_insert(av, &name, 1, &addr, FI_AV_USER_ID, NULL),
		     -FI_EINVAL);
	cr_assert_eq(fi_av_insert(av, &name, 1, &addr, 0, NULL), 1);
	cr_expect_eq(source_of(&name), FI_ADDR_NOTAVAIL);
	cr_expect_eq(set_user_id(0, 43), 0);
	cr_expect_eq(source_of(&name), 43);
	cr_expect_eq(set_user_id(1, 44), -FI_EINVAL);
}

Test(av, bad_arguments_are_refused)
{
	struct fi_av_attr nameless = {.flags = FI_READ},
			  async = {.flags = FI_EVENT};
	const char *text = "fi_smr://a";
	struct fid_av *other;

	cr_expect_eq(fi_av_open(plugin.domain, &nameless, &other, NULL),
		     -FI_EINVAL);
	cr_expect_eq(fi_av_open(plugin.domain, &async, &other, NULL),
		     -FI_ENOSYS);
	cr_expect_eq(fi_av_open(plugin.domain, NULL, &other, NULL), -FI_EINVAL);
	cr_expect_eq(fi_av_insert(av, text, 1, NULL, FI_PEEK, NULL),
		     -FI_EBADFLAGS);
	cr_expect_eq(fi_av_insert(av, text, 1, NULL, FI_SYNC_ERR, NULL),
		     -FI_EINVAL);
	cr_expect_eq(fi_av_insert(av, text, 1, NULL, FI_AV_USER_ID, NULL),
		     -FI_EINVAL);
	cr_expect_eq(fi_av_insert(av, NULL, 1, NULL, 0, NULL), -FI_EINVAL);
}

Test(av, objects_in_use_stay_open)
{
	atomic_int *refs = &owner_of(av, struct smr_av, fid)->refs;

	smr_ref_get(refs);
	cr_expect_eq(fi_close(&av->fid), -FI_EBUSY);
	cr_expect(plugin_logged("address vector is still used"));
	smr_ref_put(refs);
	cr_expect_eq(fi_close(&plugin.domain->fid), -FI_EBUSY);
	cr_expect_eq(fi_close(&plugin.fabric->fid), -FI_EBUSY);
}
