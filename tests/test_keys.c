/* SPDX-License-Identifier: BSD-2-Clause */
/* The table of registered memory, as its owner writes and a peer reads it. */
#include <criterion/criterion.h>
#include <errno.h>
#include <string.h>
#include <sys/stat.h>

#include "base/fd.h"
#include "mem/keys.h"

#define MANY 20000

static struct smr_keys own, seen;

static void setup(void)
{
	cr_assert_eq(smr_keys_create(&own), 0);
	cr_assert_eq(smr_keys_map(&seen, own.fd), 0);
}

static void teardown(void)
{
	smr_keys_destroy(&seen);
	smr_keys_destroy(&own);
}

TestSuite(keys, .init = setup, .fini = teardown);

static struct smr_key_entry *add(uint64_t key)
{
	struct smr_key_entry *entry;

	if (smr_keys_take(&own, key, &entry))
		cr_assert_fail("no vacancy for key %lu", key);
	entry->base = key;
	smr_keys_publish(&own, entry, key);
	return entry;
}

static void drop(struct smr_key_entry *entry)
{
	smr_keys_revoke(&own, entry);
	smr_keys_free(&own, entry);
}

static long table_kib(void)
{
	struct stat status;

	cr_assert_eq(fstat(own.fd, &status), 0);
	return status.st_blocks / 2;
}

Test(keys, memory_follows_use_and_old_references_stay_dead)
{
	static struct smr_key_entry *entries[MANY];
	struct smr_key_ref old, each = {0};
	unsigned count = 0;

	for (uint64_t i = 0; i < MANY; i++)
		entries[i] = add(i);
	cr_expect_lt(table_kib(), MANY / 4);
	while (smr_keys_next(&own, &each))
		count++;
	cr_expect_eq(count, MANY);
	cr_assert(smr_keys_find(&own, MANY - 1, &old));
	for (uint64_t i = 0; i < MANY; i++)
		drop(entries[i]);
	cr_expect_leq(table_kib(), 128);
	for (uint64_t i = 0; i < MANY; i++)
		add(i);
	cr_expect_not(smr_key_holds(&old));
}

Test(keys, a_key_is_found_only_while_it_is_published)
{
	struct smr_key_entry *entry;
	struct smr_key_ref ref;

	cr_expect_not(smr_keys_find(&seen, 0, &ref));
	entry = add(0);
	cr_assert(smr_keys_find(&seen, 0, &ref));
	cr_expect(smr_key_holds(&ref));
	cr_expect_eq(ref.entry->number, entry->number);
	smr_keys_revoke(&own, entry);
	cr_expect_not(smr_key_holds(&ref));
	cr_expect_not(smr_keys_find(&seen, 0, &ref));
}

Test(keys, an_entry_is_reused_only_once_quiet_and_never_for_an_old_reference)
{
	struct smr_key_entry *entry = add(5);
	struct smr_key_ref old;

	cr_assert(smr_keys_find(&seen, 5, &old));
	smr_keys_revoke(&own, entry);
	cr_expect_neq(add(6), entry);
	smr_keys_free(&own, entry);
	cr_expect_eq(add(5), entry);
	cr_expect_not(smr_key_holds(&old));
}

Test(keys, a_peer_maps_levels_as_they_come_and_follows_removals)
{
	static struct smr_key_entry *entries[MANY];
	struct smr_key_ref ref;

	for (uint64_t i = 0; i < MANY; i++)
		entries[i] = add(i << 12);
	cr_expect_not(smr_keys_are_mapped(&seen));
	cr_assert_eq(smr_keys_map(&seen, own.fd), 0);
	cr_expect(smr_keys_are_mapped(&seen));
	for (uint64_t i = 0; i < MANY; i += 2)
		drop(entries[i]);
	for (uint64_t i = 0; i < MANY; i++)
		if (smr_keys_find(&seen, i << 12, &ref) != i % 2 ||
		    (i % 2 && ref.entry->base != i << 12))
			cr_assert_fail("key %lu is wrong", i);
}

Test(keys, a_span_must_lie_inside_and_have_the_rights)
{
	const struct smr_key_entry entry = {
		.base = 100, .len = 50, .rights = SMR_RIGHT_READ};
	static const struct {
		struct smr_span span;
		bool allowed;
	} cases[] = {
		{{100, 50, 0}, true},	     {{150, 0, 0}, true},
		{{99, 1, 0}, false},	     {{101, 50, 0}, false},
		{{151, 0, 0}, false},	     {{101, UINT64_MAX, 0}, false},
		{{UINT64_MAX, 2, 0}, false},
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		cr_expect_eq(
			smr_key_allows(&entry, &cases[i].span, SMR_RIGHT_READ),
			cases[i].allowed, "case %zu", i);
		cr_expect_not(smr_key_allows(&entry, &cases[i].span,
					     SMR_RIGHT_READ | SMR_RIGHT_WRITE));
	}
}

Test(keys, a_damaged_level_keeps_a_search_inside_the_table)
{
	struct smr_key_ref ref;

	memset(own.levels[0], 0xff, 8192);
	cr_expect_eq(smr_keys_map(&seen, own.fd), -EPROTO);
	cr_expect_not(smr_keys_find(&seen, 1, &ref));
}

Test(keys, a_short_file_is_no_table)
{
	int fd = smr_memfd_create("other", 4096);
	struct smr_keys other = {0};

	cr_expect_eq(smr_keys_map(&other, fd), -EPROTO);
	smr_fd_close(fd);
}
