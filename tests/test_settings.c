/* SPDX-License-Identifier: BSD-2-Clause */
#include <criterion/criterion.h>
#include <criterion/redirect.h>
#include <stdlib.h>
#include <string.h>

#include "base/huge.h"
#include "base/log.h"
#include "base/settings.h"
#include "plugin.h"

static void setup(void)
{
	plugin_setup();
	smr_settings_define();
}

TestSuite(settings, .init = setup, .fini = plugin_teardown);

Test(settings, defaults_hold_before_and_after_loading)
{
	for (int pass = 0; pass < 2; pass++) {
		cr_expect_eq(smr_settings.inline_size, 4096);
		cr_expect_eq(smr_settings.inject_size, 4096);
		cr_expect_eq(smr_settings.eager_size, 64 << 10);
		cr_expect_eq(smr_settings.unexpected_limit, 256 << 20);
		cr_expect_eq(smr_settings.method, SMR_FORCE_NONE);
		cr_expect_not(smr_settings.allow_ptrace);
		cr_expect_null(smr_settings.dir);
		cr_assert_eq(smr_settings_load(), 0);
	}
}

Test(settings, every_kind_is_read_once)
{
	setenv("FI_SMR_DISABLE_CMA", "Yes", 1);
	setenv("FI_SMR_ALLOW_PTRACE", "off", 1);
	setenv("FI_SMR_INJECT_SIZE", "2k", 1);
	setenv("FI_SMR_UNEXPECTED_LIMIT", "5G", 1);
	setenv("FI_SMR_INLINE_SIZE", "0", 1);
	setenv("FI_SMR_CMA_SIZE", "64KiB", 1);
	setenv("FI_SMR_TX_SIZE", "", 1);
	setenv("FI_SMR_METHOD", "sar-nt", 1);
	setenv("FI_SMR_DIR", "/run/smr", 1);
	cr_assert_eq(smr_settings_load(), 0);
	setenv("FI_SMR_INJECT_SIZE", "1k", 1);
	cr_assert_eq(smr_settings_load(), 0);

	cr_expect(smr_settings.disable_cma);
	cr_expect_not(smr_settings.allow_ptrace);
	cr_expect_eq(smr_settings.inject_size, 2048);
	cr_expect_eq(smr_settings.unexpected_limit, 5ULL << 30);
	cr_expect_eq(smr_settings.inline_size, 0);
	cr_expect_eq(smr_settings.cma_size, 64 << 10);
	cr_expect_eq(smr_settings.tx_size, 4096);
	cr_expect_eq(smr_settings.method, SMR_FORCE_SAR_NT);
	cr_expect_str_eq(smr_settings.dir, "/run/smr");
}

static void expect_refusal(const char *name, const char *value,
			   const char *message)
{
	setenv("FI_SMR_RX_SIZE", "7", 1);
	setenv(name, value, 1);
	cr_expect_eq(smr_settings_load(), -FI_EINVAL);
	cr_expect(plugin_logged(message));
	cr_expect_eq(smr_settings_load(), -FI_EINVAL);
	cr_expect_eq(smr_settings.rx_size, 1 << 20);
}

/* Settings load once in a process, so each bad value is a test of its own. */
#define REFUSED(test, name, value, message)                     \
	Test(settings, test##_is_refused)                       \
	{                                                       \
		expect_refusal("FI_SMR_" name, value, message); \
	}

/* clang-format off */
REFUSED(too_small, "INJECT_SIZE", "63", "FI_SMR_INJECT_SIZE=\"63\"")
REFUSED(too_large, "INLINE_SIZE", "5k", "from 0 to 4096")
REFUSED(negative, "CMA_SIZE", "-1", "FI_SMR_CMA_SIZE")
REFUSED(unknown_unit, "CMA_SIZE", "4x", "such as 512, 64k")
REFUSED(text_after_unit, "CMA_SIZE", "4kk", "FI_SMR_CMA_SIZE")
REFUSED(overflow, "CMA_SIZE", "17179869184G", "FI_SMR_CMA_SIZE")
REFUSED(unknown_choice, "YIELD", "\033[2J", "\"\\x1b[2J\"")
REFUSED(unknown_truth, "DISABLE_CMA", "2", "one of 0, 1")
REFUSED(relative_path, "DIR", "here", "an absolute path")
REFUSED(small_page, "HUGEPAGES", "4k", "a page size such as 2M")
REFUSED(uneven_page, "HUGEPAGES", "3M", "a page size such as 2M")
/* clang-format on */

Test(settings, huge_pages_need_a_hugetlbfs_mount)
{
	size_t size = 1;

	setenv("FI_SMR_HUGEPAGES", "/dev/shm", 1);
	cr_assert_eq(smr_settings_load(), 0);
	cr_expect_lt(smr_huge_create("test", 0, &size), 0);
	cr_expect(plugin_logged("the mount is not hugetlbfs"));
}

/* The plugin defines its own settings, once libfabric has started. */
Test(settings_of_plugin, a_bad_value_stops_discovery, .init = plugin_setup,
     .fini = plugin_teardown)
{
	setenv("FI_SMR_METHOD", "fast", 1);
	cr_expect_neq(plugin_getinfo(NULL, NULL, 0), 0);
	cr_expect(plugin_logged("one of auto, sar, sar-nt, cma, cma-split"));
}

Test(settings_without_log, a_bad_value_goes_to_stderr)
{
	cr_redirect_stderr();
	setenv("FI_SMR_YIELD", "often", 1);
	smr_settings_define();
	cr_expect_eq(smr_settings_load(), -FI_EINVAL);
	fflush(stderr);
	cr_expect_stderr_eq_str(
		"smr: FI_SMR_YIELD=\"often\" is not valid: unset "
		"it, or give one of auto, never, always\n");
}

Test(log, long_text_is_cut_short)
{
	char text[1000];

	memset(text, '\n', sizeof(text));
	struct smr_quoted quoted = smr_quote(text, sizeof(text));

	cr_expect_lt(strlen(quoted.text), sizeof(quoted.text));
	cr_expect_str_eq(quoted.text + strlen(quoted.text) - 8, "\\x0a\"...");
	quoted = smr_quote("a\"bc", 3);
	cr_expect_str_eq(quoted.text, "\"a\\x22b\"");
}
