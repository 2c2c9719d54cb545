/* SPDX-License-Identifier: BSD-2-Clause */
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/host.h"
#include "base/name.h"
#include "plugin.h"
#include "util/compiler.h"

TestSuite(name, .init = plugin_setup, .fini = plugin_teardown);

Test(name, generated_names_differ_and_parse)
{
	struct smr_name a, b, parsed;

	smr_name_generate(&a);
	smr_name_generate(&b);
	cr_expect_not(smr_name_equal(&a, &b));
	cr_expect_neq(smr_name_hash(&a), smr_name_hash(&b));
	cr_expect(smr_name_is_generated(&a));
	cr_assert_eq(smr_name_parse(&parsed, a.text, sizeof(a)), 0);
	cr_expect(smr_name_equal(&a, &parsed));
}

Test(name, bytes_after_the_text_are_dropped)
{
	const struct smr_name expected = {"fi_smr://a"};
	struct smr_name name;

	cr_assert_eq(smr_name_parse(&name, "fi_smr://a\0junk", 15), 0);
	cr_expect(smr_name_equal(&name, &expected));
	cr_assert_eq(smr_name_parse(&name, "fi_smr://abc", 10), 0);
	cr_expect(smr_name_equal(&name, &expected));
	cr_expect_not(smr_name_is_generated(&name));
}

Test(name, malformed_ones_are_refused_with_the_cause)
{
	static const char *const cases[][2] = {
		{"", "does not start with"},
		{"fi_shm://a", "does not start with"},
		{"fi_smr://", "names no endpoint"},
		{"fi_smr://..", "starts with a dot"},
		{"fi_smr://a/b", "a slash"},
		{"fi_smr://a b", "a space"},
		{"fi_smr://\033c", "\\x1bc"},
		{"fi_smr://\xff", "\\xff"},
		{"fi_smr://a@b", "no host identity"},
		{"fi_smr://a@0000000000000000x", "no host identity"},
	};
	struct smr_name name = {"kept"};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		cr_expect_eq(smr_name_parse(&name, cases[i][0], SMR_NAME_SIZE),
			     -FI_EINVAL, "case %zu", i);
		cr_expect(plugin_logged(cases[i][1]), "case %zu", i);
	}
	cr_expect_str_eq(name.text, "kept");
}

Test(name, the_longest_leaves_room_for_a_nul)
{
	struct smr_name name, full = {SMR_NAME_PREFIX};

	memset(full.text + SMR_NAME_PREFIX_LEN, 'x',
	       SMR_NAME_SIZE - SMR_NAME_PREFIX_LEN);
	cr_expect_eq(smr_name_parse(&name, full.text, SMR_NAME_SIZE - 1), 0);
	cr_expect_eq(smr_name_parse(&name, full.text, SIZE_MAX), -FI_EINVAL);
	cr_expect(plugin_logged("too long"));
}

Test(name, another_host_is_refused_but_an_unknown_one_is_not)
{
	struct smr_name name;

	cr_assert_eq(smr_name_parse(&name, "fi_smr://1-2@0123456789abcdef", 64),
		     0);
	cr_expect_eq(smr_host_check(&name), -FI_EADDRNOTAVAIL);
	cr_expect(plugin_logged("another host"));
	smr_host_note_reached(&name);
	cr_expect_eq(smr_host_check(&name), 0);
	cr_assert_eq(smr_name_parse(&name, "fi_smr://1-2@0000000000000000", 64),
		     0);
	cr_expect_eq(smr_host_check(&name), 0);
}

Test(name, ids_differ_across_fork)
{
	uint64_t id = smr_unique_id();
	int fds[2];

	cr_assert_eq(pipe(fds), 0);
	pid_t child = fork();

	cr_assert_geq(child, 0);
	if (!child) {
		id = smr_unique_id();
		_exit(write(fds[1], &id, sizeof(id)) != sizeof(id));
	}
	cr_assert_eq(read(fds[0], &id, sizeof(id)), sizeof(id));
	cr_expect_neq(id, smr_unique_id());
	waitpid(child, NULL, 0);
}
