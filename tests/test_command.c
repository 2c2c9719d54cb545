/* SPDX-License-Identifier: BSD-2-Clause */
#include <criterion/criterion.h>
#include <math.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "bench/pairing.h"
#include "bench/pattern.h"
#include "bench/team.h"
#include "cli.h"
#include "escape.h"
#include "json.h"
#include "util/size.h"

Test(command, sizes_parse_or_are_refused)
{
	static const char *const bad[] = {"",	 "-1",	 "k",  "4x",
					  "4kk", "1.5M", " 8", "17179869184G"};
	size_t size;

	cr_assert(size_parse("0", &size) && size == 0);
	cr_assert(size_parse("64k", &size) && size == 64 << 10);
	cr_assert(size_parse("4MiB", &size) && size == 4 << 20);
	for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
		cr_assert_not(size_parse(bad[i], &size), "%s", bad[i]);
}

Test(command, escaped_text_is_cut_between_bytes)
{
	char text[16];

	cr_assert_str_eq(escape_text(text, 16, "a\033\\\377", 4),
			 "a\\x1b\\\\\\xff");
	cr_assert_str_eq(escape_text(text, 5, "a\033", 2), "a");
}

Test(command, json_has_commas_escapes_and_nulls)
{
	char text[128];
	struct json json = {.out = fmemopen(text, sizeof(text), "w")};

	json_object_begin(&json, NULL);
	json_bytes(&json, "a", "\"\\\0\377", 4);
	json_array_begin(&json, "b");
	json_number(&json, NULL, NAN);
	json_int(&json, NULL, -1);
	json_array_end(&json);
	json_bool(&json, "c", true);
	json_object_end(&json);
	fclose(json.out);
	cr_assert_str_eq(text, "{\"a\": \"\\\"\\\\\\u0000\\u00ff\", "
			       "\"b\": [null, -1], \"c\": true}\n");
}

Test(command, patterns_catch_any_wrong_byte_or_stale_line)
{
	char buffer[2 * CACHE_LINE + 3];

	for (size_t size = 1; size <= sizeof(buffer); size++) {
		pattern_fill(buffer, size, 1);
		cr_assert(pattern_check(buffer, size, 1));
		cr_assert_not(pattern_check(buffer, size, 3));
		buffer[size - 1] ^= 1;
		cr_assert_not(pattern_check(buffer, size, 1));

		pattern_stamp(buffer, size, 5);
		cr_assert(pattern_has_stamp(buffer, size, 5));
		buffer[(size - 1) / CACHE_LINE * CACHE_LINE] = 4;
		cr_assert_not(pattern_has_stamp(buffer, size, 5));
	}
}

Test(command, ratios_are_medians_of_neighbouring_runs)
{
	static const double runs[][2] = {
		{999, NAN}, {100, 200}, {NAN, 100}, {90, NAN}, {120, 400}};
	struct row row = {.spec.test = TEST_LATENCY, .target = 0.6};
	struct pairing pairing = {.sides = 2};
	struct summary summary;

	for (size_t i = 0; i < ARRAY_SIZE(runs); i++) {
		for (int side = 0; side < 2; side++)
			pairing_add(&pairing, side,
				    (struct reading){runs[i][side], 70});
	}
	summary = pairing_summarize(&pairing);
	cr_assert_eq(summary.pairs, 3);
	cr_assert_float_eq(summary.ratio, 0.5, 1e-9);
	cr_assert_float_eq(summary.ratio_max, 0.9, 1e-9);
	cr_assert(summary_meets_target(&summary, &row));
	row.target_over_floor_ns = 29;
	cr_assert_not(summary_meets_target(&summary, &row));
	row = (struct row){.spec.test = TEST_RATE, .target = 0.6};
	cr_assert_not(summary_meets_target(&summary, &row));
}

/* Rank 1 gets the signal, or fails if there is none, while the others wait. */
static void rank_goes_wrong(int rank, void *number)
{
	if (rank == 1 && *(int *) number)
		raise(*(int *) number);
	else if (rank == 1)
		team_fail("the cause");
	team_sleep_until_all();
}

static void assert_team_fails(int number, long timeout_s, const char *message)
{
	struct team_job job = {.size = 3,
			       .timeout_s = timeout_s,
			       .main = rank_goes_wrong,
			       .argument = &number};

	cr_assert_not(team_run(&job));
	cr_assert(strstr(job.error, message), "%s", job.error);
	cr_assert_eq(waitpid(-1, NULL, WNOHANG), -1, "a rank is left");
}

Test(command, a_team_ends_when_a_rank_fails_dies_or_stops)
{
	assert_team_fails(0, 20, "the cause");
	assert_team_fails(SIGKILL, 20, "rank 1 died");
	assert_team_fails(SIGSTOP, 1, "no progress");
}
