/* SPDX-License-Identifier: BSD-2-Clause */
#include <sched.h>
#include <stdlib.h>
#include <string.h>

#include "bench/cpus.h"
#include "bench/plan.h"
#include "cli.h"
#include "plugin.h"

#define TABLE_TIME_MS 40
#define SWEEP_TIME_MS 12

const char plan_help[] =
	"Usage: smr bench [OPTION...] [TEST...]\n"
	"\n"
	"Measures a libfabric provider between two pinned processes, and "
	"checks\n"
	"the data. The floor is the one-way time of a bare cache line: it "
	"tells\n"
	"whether the two cores were near or far.\n"
	"\n"
	"Tests (default: all that the options apply to):\n"
	"  latency, fresh        ping-pong, of untouched or newly written "
	"data\n"
	"  rate, bandwidth       64 sends against 64 receives, then a reply\n"
	"  depth, unexpected     latency behind other receives, or messages\n"
	"  put, fetch-add        one 8-byte operation at a time\n"
	"  footprint, start-up   many ranks each send every other one message\n"
	"\n"
	"Tests of scaling (only when named), with all ranks sending at once:\n"
	"  multi-pair, ring      to one partner each, or to the next rank\n"
	"  many-to-one, all-to-all\n"
	"                        to rank 0, or to every other rank\n"
	"\n"
	"What to measure:\n"
	"  -p, --provider NAME   the provider (smr)\n"
	"  -a, --against NAME    run this rival in turn, and print ratios\n"
	"  -s, --size LIST       message sizes, such as 8,4k,1M\n"
	"      --sweep           1 B to 64 MiB; odd sizes in misaligned "
	"buffers\n"
	"      --from, --to SIZE narrow or widen the sweep\n"
	"      --misalign        misalign the buffers\n"
	"      --both-ways       send in both directions at once\n"
	"      --p99             the 99th percentile, in place of the mean\n"
	"      --thread-safe     ask for FI_THREAD_SAFE\n"
	"      --depth N         queued receives or messages (1000)\n"
	"      --ignore-mask     receives ignore a tag bit, as an MPI's do\n"
	"      --idle-peers N    more peers make contact, then sleep\n"
	"      --ranks LIST      ranks for footprint and start-up (64), or "
	"for\n"
	"                        scaling (2, 4, 8 and so on, up to the cores)\n"
	"      --spread LIST     where those of scaling run: same-cache,\n"
	"                        same-socket, cross-socket or unpinned\n"
	"      --heap            take smr's buffers from its shared heap\n"
	"      --no-cma          turn CMA off in smr and shm\n"
	"\n"
	"How to measure:\n"
	"  -n, --pairs N         runs of each provider for a row (5)\n"
	"  -t, --time MS         length of a run (40; 12 in a sweep)\n"
	"      --placement WHICH go on until near, far or both have their "
	"pairs\n"
	"      --far NS          the floor from which cores count as far "
	"(160)\n"
	"      --cpus A,B        where to pin the two processes\n"
	"      --timeout SECONDS give up on a run that makes no progress (10)\n"
	"      --json            print JSON\n"
	"      --svg FILE        also plot the tests of scaling\n"
	"\n"
	"Examples:\n"
	"  smr bench --against shm\n"
	"  smr bench --against shm latency rate --size 8,256\n"
	"  smr bench --against shm --sweep --no-cma fresh\n"
	"  smr bench depth --depth 100000 --ignore-mask\n"
	"  smr bench --against shm --svg scaling.svg ring all-to-all\n";

enum {
	OPT_SWEEP = 256,
	OPT_FROM,
	OPT_TO,
	OPT_MISALIGN,
	OPT_BOTH_WAYS,
	OPT_P99,
	OPT_THREAD_SAFE,
	OPT_DEPTH,
	OPT_IGNORE_MASK,
	OPT_IDLE_PEERS,
	OPT_RANKS,
	OPT_NO_CMA,
	OPT_HEAP,
	OPT_PLACEMENT,
	OPT_FAR,
	OPT_CPUS,
	OPT_TIMEOUT,
	OPT_JSON,
	OPT_SPREAD,
	OPT_SVG,
};

static const struct option options[] = {
	{"provider", required_argument, NULL, 'p'},
	{"against", required_argument, NULL, 'a'},
	{"size", required_argument, NULL, 's'},
	{"sweep", no_argument, NULL, OPT_SWEEP},
	{"from", required_argument, NULL, OPT_FROM},
	{"to", required_argument, NULL, OPT_TO},
	{"misalign", no_argument, NULL, OPT_MISALIGN},
	{"both-ways", no_argument, NULL, OPT_BOTH_WAYS},
	{"p99", no_argument, NULL, OPT_P99},
	{"thread-safe", no_argument, NULL, OPT_THREAD_SAFE},
	{"depth", required_argument, NULL, OPT_DEPTH},
	{"ignore-mask", no_argument, NULL, OPT_IGNORE_MASK},
	{"idle-peers", required_argument, NULL, OPT_IDLE_PEERS},
	{"ranks", required_argument, NULL, OPT_RANKS},
	{"no-cma", no_argument, NULL, OPT_NO_CMA},
	{"heap", no_argument, NULL, OPT_HEAP},
	{"pairs", required_argument, NULL, 'n'},
	{"time", required_argument, NULL, 't'},
	{"placement", required_argument, NULL, OPT_PLACEMENT},
	{"far", required_argument, NULL, OPT_FAR},
	{"cpus", required_argument, NULL, OPT_CPUS},
	{"timeout", required_argument, NULL, OPT_TIMEOUT},
	{"json", no_argument, NULL, OPT_JSON},
	{"spread", required_argument, NULL, OPT_SPREAD},
	{"svg", required_argument, NULL, OPT_SVG},
	{0},
};

static void parse_sizes(struct plan *plan, char *list)
{
	while (list) {
		if (plan->size_count == PLAN_MAX_SIZES)
			cli_usage_error("--size: more than %d sizes",
					PLAN_MAX_SIZES);
		plan->sizes[plan->size_count++] = cli_size_argument(
			"--size", strsep(&list, ","), SPEC_MAX_SIZE);
	}
}

static int compare_ints(const void *left, const void *right)
{
	return *(const int *) left - *(const int *) right;
}

static void parse_ranks(struct plan *plan, char *list)
{
	for (plan->rank_count = 0; list; plan->rank_count++) {
		if (plan->rank_count == PLAN_MAX_RANK_COUNTS)
			cli_usage_error("--ranks: more than %d numbers",
					PLAN_MAX_RANK_COUNTS);
		plan->ranks[plan->rank_count] = (int) cli_number_argument(
			"--ranks", strsep(&list, ","), 2, SPEC_MAX_RANKS);
	}
	qsort(plan->ranks, plan->rank_count, sizeof(int), compare_ints);
	plan->base.ranks = plan->ranks[0];
}

static void parse_spreads(bool spreads[SPREAD_COUNT], char *list)
{
	while (list) {
		const char *name = strsep(&list, ",");
		int spread = 0;

		while (spread < SPREAD_COUNT &&
		       strcmp(name, spread_names[spread]))
			spread++;
		if (spread == SPREAD_COUNT)
			cli_usage_error("--spread: '%s' is not same-cache, "
					"same-socket, cross-socket or unpinned",
					name);
		spreads[spread] = true;
	}
}

static void parse_cpus(int cpus[2], char *list)
{
	if (!strchr(list, ','))
		cli_usage_error("--cpus: '%s' is not a pair such as 0,1", list);
	for (int i = 0; i < 2; i++) {
		cpus[i] = (int) cli_number_argument(
			"--cpus", i ? list : strsep(&list, ","), 0,
			CPU_SETSIZE - 1);
		if (!cpus_allowed(cpus[i]))
			cli_usage_error("--cpus: CPU %d is not available to "
					"this process",
					cpus[i]);
	}
	if (cpus[0] == cpus[1])
		cli_usage_error("--cpus: the two CPUs must differ");
}

static void parse_placement(bool *awaited, const char *text)
{
	for (int place = 0; place < PLACEMENT_COUNT; place++)
		awaited[place] = !strcmp(text, "both") ||
				 !strcmp(text, placement_names[place]);
	if (!awaited[PLACEMENT_NEAR] && !awaited[PLACEMENT_FAR])
		cli_usage_error("--placement: '%s' is not near, far or both",
				text);
}

static void spec_take_option(struct spec *spec, int option)
{
	spec->misaligned |= option == OPT_MISALIGN;
	spec->both_ways |= option == OPT_BOTH_WAYS;
	spec->p99 |= option == OPT_P99;
	spec->thread_safe |= option == OPT_THREAD_SAFE;
	spec->heap |= option == OPT_HEAP;
	spec->ignore_mask |= option == OPT_IGNORE_MASK;

	switch (option) {
	case OPT_DEPTH:
		spec->depth = (size_t) cli_number_argument("--depth", optarg, 0,
							   10000000);
		break;
	case OPT_IDLE_PEERS:
		spec->idle_peers = (int) cli_number_argument("--idle-peers",
							     optarg, 0, 1022);
		break;
	case 't':
		spec->time_ms = cli_number_argument("--time", optarg, 1, 60000);
		break;
	case OPT_FAR:
		spec->far_ns = cli_number_argument("--far", optarg, 1, 1000000);
		break;
	case OPT_TIMEOUT:
		spec->timeout_s =
			cli_number_argument("--timeout", optarg, 1, 86400);
		break;
	case OPT_CPUS:
		parse_cpus(spec->cpus, optarg);
		break;
	}
}

static void plan_take_option(struct plan *plan, int option)
{
	plan->sweep |=
		option == OPT_SWEEP || option == OPT_FROM || option == OPT_TO;
	plan->no_cma |= option == OPT_NO_CMA;
	plan->json |= option == OPT_JSON;

	switch (option) {
	case 'p':
	case 'a':
		if (!*optarg)
			cli_usage_error("--%s: the name is empty",
					option == 'p' ? "provider" : "against");
		plan->providers[option == 'a'] = optarg;
		break;
	case 's':
		parse_sizes(plan, optarg);
		break;
	case OPT_FROM:
		plan->sweep_from =
			cli_size_argument("--from", optarg, SPEC_MAX_SIZE);
		break;
	case OPT_TO:
		plan->sweep_to =
			cli_size_argument("--to", optarg, SPEC_MAX_SIZE);
		break;
	case 'n':
		plan->pairs = (size_t) cli_number_argument("--pairs", optarg, 1,
							   PLAN_MAX_PAIRS);
		break;
	case OPT_PLACEMENT:
		parse_placement(plan->awaited, optarg);
		break;
	case OPT_RANKS:
		parse_ranks(plan, optarg);
		break;
	case OPT_SPREAD:
		parse_spreads(plan->spreads, optarg);
		break;
	case OPT_SVG:
		plan->svg = optarg;
		break;
	default:
		spec_take_option(&plan->base, option);
	}
}

/* The option, if any, that makes no sense for this test. */
static const char *option_against(const struct plan *plan, enum test test)
{
	const struct test_info *info = &test_infos[test];

	if (plan->base.p99 && (info->crowd || info->unit != UNIT_NS))
		return "--p99";
	if (plan->base.idle_peers && info->crowd)
		return "--idle-peers";
	if (info->sized)
		return NULL;
	if (plan->sweep)
		return "--sweep";
	if (plan->base.both_ways)
		return "--both-ways";
	if (plan->base.misaligned)
		return "--misalign";
	if (test_is_scaling(test))
		return plan->base.cpus[0] < 0 ? NULL : "--cpus";
	/* The other tests always carry 8 bytes. */
	if (plan->size_count > 1 || (plan->size_count && plan->sizes[0] != 8))
		return "--size";
	return NULL;
}

static void select_tests(struct plan *plan, char **names)
{
	for (enum test test = 0; !*names && test < TEST_COUNT; test++)
		plan->tests[test] =
			!test_is_scaling(test) && !option_against(plan, test) &&
			(test_infos[test].sized || !plan->size_count) &&
			!(plan->sweep && test == TEST_RATE);

	for (; *names; names++) {
		enum test test = test_find(*names);

		if (test == TEST_COUNT)
			cli_usage_error("unknown test '%s'", *names);
		if (option_against(plan, test))
			cli_usage_error("%s does not apply to the %s test",
					option_against(plan, test), *names);
		plan->tests[test] = true;
	}
}

bool plan_has_tests(const struct plan *plan, bool scaling)
{
	for (enum test test = 0; test < TEST_COUNT; test++) {
		if (plan->tests[test] && test_is_scaling(test) == scaling)
			return true;
	}
	return false;
}

void plan_parse(struct plan *plan, int argc, char **argv)
{
	int option;

	*plan = (struct plan){.providers = {PLUGIN_PROVIDER},
			      .sweep_to = (size_t) 64 << 20,
			      .pairs = 5,
			      .base = {.window = SPEC_WINDOW,
				       .depth = PLAN_DEPTH,
				       .ranks = PLAN_RANKS,
				       .cpus = {-1, -1},
				       .far_ns = SPEC_FAR_NS,
				       .timeout_s = 10}};
	while ((option = cli_next_option(argc, argv, options, false)) != -1)
		plan_take_option(plan, option);
	if (plan->sweep && plan->size_count)
		cli_usage_error("--size and --sweep exclude each other; "
				"narrow a sweep with --from and --to");
	if (!plan->base.time_ms)
		plan->base.time_ms =
			plan->sweep ? SWEEP_TIME_MS : TABLE_TIME_MS;
	select_tests(plan, argv + optind);
	if ((plan->svg || plan_names_spreads(plan)) &&
	    !plan_has_tests(plan, true))
		cli_usage_error("%s needs a test of scaling: name multi-pair, "
				"many-to-one, ring or all-to-all",
				plan->svg ? "--svg" : "--spread");
}
