/* SPDX-License-Identifier: BSD-2-Clause */
#include <criterion/criterion.h>
#include <criterion/internal/ordered-set.h>

#define DEFAULT_TIMEOUT_SECONDS 60

/* Criterion's --timeout only shortens the limit of a test that has one. */
static void suite_set_timeouts(struct criterion_suite_set *set)
{
	const struct criterion_test_extra_data *suite = set->suite.data;
	struct criterion_test *test;

	if (!set->tests || (suite && suite->timeout > 0))
		return;
	FOREACH_SET(test, set->tests)
	{
		if (test->data->timeout <= 0)
			test->data->timeout = DEFAULT_TIMEOUT_SECONDS;
	}
}

static bool is_runner;

/*
 * Criterion's runner at times leaks a timeout of its own. Tests run in workers,
 * which LeakSanitizer still checks.
 */
int __lsan_is_turned_off(void);
__attribute__((visibility("default"))) int __lsan_is_turned_off(void)
{
	return is_runner;
}

/* A test worker starts by finding main among the dynamic symbols. */
__attribute__((visibility("default"))) int main(int argc, char **argv)
{
	struct criterion_test_set *tests = criterion_initialize();
	struct criterion_suite_set *set;
	bool passed = true;

	FOREACH_SET(set, tests->suites)
	{
		suite_set_timeouts(set);
	}
	if (criterion_handle_args(argc, argv, true))
		passed = criterion_run_all_tests(tests);
	is_runner = true;
	criterion_finalize(tests);
	return !passed;
}
