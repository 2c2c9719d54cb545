/* SPDX-License-Identifier: BSD-2-Clause */
#include <criterion/criterion.h>
#include <unistd.h>

#define TIMEOUT_SECONDS 120

/*
 * Criterion can lose a test's timeout when tests run side by side. So each
 * worker process sets an alarm, which only the runner, in main(), calls off.
 */
__attribute__((constructor)) static void limit_time(void)
{
	alarm(TIMEOUT_SECONDS);
}

/* A test worker starts by finding main among the dynamic symbols. */
__attribute__((visibility("default"))) int main(int argc, char **argv)
{
	struct criterion_test_set *tests;
	bool passed = true;

	alarm(0);
	tests = criterion_initialize();
	if (criterion_handle_args(argc, argv, true))
		passed = criterion_run_all_tests(tests);
	criterion_finalize(tests);
	return !passed;
}
