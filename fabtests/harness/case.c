/* SPDX-License-Identifier: BSD-2-Clause */
#include "case.h"

#include <fnmatch.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "board.h"
#include "endpoint.h"
#include "payload.h"
#include "sandbox.h"

#define DEFAULT_RANKS 2
#define DEFAULT_TIMEOUT_S 30
#define EXIT_USAGE 2

enum verdict {
	PASSED,
	FAILED,
	SKIPPED,
	VERDICTS
};

const struct ft_variant ft_cma_on_off[] = {
	{"default", ""},
	{"no-cma", "FI_SMR_DISABLE_CMA=1"},
	{0},
};

const struct ft_variant ft_every_method[] = {
	{"default", ""},
	{"no-cma", "FI_SMR_DISABLE_CMA=1"},
	{"sar", "FI_SMR_METHOD=sar"},
	{"sar-deep", "FI_SMR_METHOD=sar FI_SMR_DEEP_POOL_AFTER=0"},
	{"sar-nt", "FI_SMR_METHOD=sar-nt"},
	{"cma", "FI_SMR_METHOD=cma"},
	{"cma-split", "FI_SMR_METHOD=cma-split"},
	{0},
};

int ft_rank, ft_ranks, ft_hosts;
long ft_arg;
const char *ft_provider = "smr";

static struct {
	bool list;
	int rounds, timeout_s, hosts;
	char **patterns;
} command = {.rounds = 1, .hosts = 1};

static int tally[VERDICTS];
static sigset_t awaited_signals;
static bool is_interrupted;

static void export_settings(const char *settings)
{
	char copy[512], *rest = copy, *word;

	snprintf(copy, sizeof(copy), "%s", settings ? settings : "");
	while ((word = strsep(&rest, " "))) {
		const char *name = strsep(&word, "=");

		if (word)
			setenv(name, word, 1);
	}
}

static void run_rank(const struct ft_case *test, const char *variant_env)
{
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	/* Lets the ranks use CMA on each other where Yama restricts it. */
	prctl(PR_SET_PTRACER, getppid());
	sigprocmask(SIG_UNBLOCK, &awaited_signals, NULL);
	export_settings(test->env);
	export_settings(variant_env);
	if (ft_hosts > 1)
		ft_enter_host(ft_rank % ft_hosts);
	ft_mark("start");
	test->run();
	ft_mark("end of the case");
	ft_board_finish();
	ft_close_all();
	ft_free_all();
	exit(0);
}

/* The ranks form a process group, so that their children end with them. */
static pid_t start_ranks(const struct ft_case *test, const char *variant_env)
{
	pid_t group = 0;

	for (ft_rank = 0; ft_rank < ft_ranks; ft_rank++) {
		pid_t pid = fork();

		if (pid < 0) {
			perror("cannot fork a rank");
			exit(FT_EXIT_FAILED);
		}
		setpgid(pid, group);
		if (!pid)
			run_rank(test, variant_env);
		group = group ? group : pid;
		atomic_store_explicit(&ft_board->rank[ft_rank].pid, pid,
				      memory_order_seq_cst);
	}
	ft_board_changed();
	return group;
}

static enum verdict judge_exit(pid_t pid, int status)
{
	int rank = 0;

	while (ft_pid(rank) != pid)
		rank++;
	struct ft_rank_state *state = &ft_board->rank[rank];

	if (WIFEXITED(status) && WEXITSTATUS(status) == FT_EXIT_SKIPPED)
		return SKIPPED;
	if (WIFEXITED(status) && WEXITSTATUS(status)) {
		printf("  rank %d exited with %d\n", rank, WEXITSTATUS(status));
		return FAILED;
	}
	if (WIFSIGNALED(status) &&
	    !atomic_load_explicit(&state->may_die, memory_order_seq_cst)) {
		printf("  rank %d: %s\n", rank, strsignal(WTERMSIG(status)));
		return FAILED;
	}
	atomic_store_explicit(&state->reaped, true, memory_order_seq_cst);
	ft_board_changed();
	return PASSED;
}

/* Ctrl-C ends the case as a failure does, so that nothing is left behind. */
static bool nap_is_interrupted(void)
{
	const struct timespec tick = {.tv_sec = 1};
	int signal = sigtimedwait(&awaited_signals, NULL, &tick);

	is_interrupted = signal == SIGINT || signal == SIGTERM;
	return is_interrupted;
}

static enum verdict watch_ranks(pid_t group, int timeout_s)
{
	double deadline = ft_now_ms() + timeout_s * 1e3;
	enum verdict verdict = PASSED;

	for (int left = ft_ranks, status; left && verdict == PASSED;) {
		pid_t pid = waitpid(-group, &status, WNOHANG);

		if (pid > 0) {
			verdict = judge_exit(pid, status);
			left--;
		} else if (ft_now_ms() >= deadline) {
			printf("  no end after %d s\n", timeout_s);
			verdict = FAILED;
		} else if (nap_is_interrupted()) {
			puts("  interrupted");
			verdict = FAILED;
		}
	}
	return verdict;
}

static void print_places(void)
{
	for (int i = 0; i < ft_ranks; i++) {
		const char *place = atomic_load_explicit(
			&ft_board->rank[i].place, memory_order_relaxed);

		printf("  rank %d was at %s\n", i, place ? place : "fork");
	}
}

static void run_case(const struct ft_case *test, const char *name,
		     const char *variant_env)
{
	static const char *const words[] = {"pass", "FAIL", "skip"};
	int timeout_s = test->timeout_s ? test->timeout_s : DEFAULT_TIMEOUT_S;
	double start = ft_now_ms();

	ft_ranks = test->ranks ? test->ranks : DEFAULT_RANKS;
	ft_hosts = test->hosts ? test->hosts : command.hosts;
	ft_arg = test->arg;
	ft_board_open();
	pid_t group = start_ranks(test, variant_env);
	enum verdict verdict = watch_ranks(
		group, command.timeout_s ? command.timeout_s : timeout_s);

	kill(-group, SIGKILL);
	while (waitpid(-group, NULL, 0) > 0)
		;
	if (verdict == FAILED)
		print_places();
	ft_sweep_shared_dir();
	ft_board_close();
	printf("%s %s (%.0f ms)\n", words[verdict], name, ft_now_ms() - start);
	tally[verdict]++;
}

static bool is_selected(const char *name)
{
	for (char **pattern = command.patterns; *pattern; pattern++)
		if (!fnmatch(*pattern, name, FNM_LEADING_DIR))
			return true;
	return !*command.patterns;
}

static void run_variants(const struct ft_case *test)
{
	static const struct ft_variant plain[] = {{"", ""}, {0}};
	const struct ft_variant *each = test->variants ? test->variants : plain;
	char name[128];

	for (; each->name; each++) {
		snprintf(name, sizeof(name), "%s%s%s", test->name,
			 *each->name ? "/" : "", each->name);
		if (!is_selected(name))
			continue;
		if (command.list)
			puts(name);
		else
			for (int i = 0; i < command.rounds && !is_interrupted;
			     i++)
				run_case(test, name, each->env);
	}
}

static bool parse_command(int argc, char **argv)
{
	for (int option; (option = getopt(argc, argv, "H:lp:r:t:")) != -1;) {
		if (option == 'l')
			command.list = true;
		else if (option == 'H')
			command.hosts = (int) strtol(optarg, NULL, 10);
		else if (option == 'p')
			ft_provider = optarg;
		else if (option == 'r')
			command.rounds = (int) strtol(optarg, NULL, 10);
		else if (option == 't')
			command.timeout_s = (int) strtol(optarg, NULL, 10);
		else
			return false;
	}
	command.patterns = argv + optind;
	return command.rounds > 0 && command.hosts > 0 &&
	       command.timeout_s >= 0;
}

/* Loading takes libfabric a tenth of a second, which no rank need repeat. */
static void load_providers(void)
{
	const char *carrier = getenv("FI_SMR_NETWORK");
	struct fi_param *params;
	int count;

	setenv("FI_PROVIDER_PATH", FT_PLUGIN_DIR, 0);
	/* A layered carrier needs the list that the caller has given. */
	setenv("FI_PROVIDER", ft_provider, !carrier || !strchr(carrier, ';'));
	if (!fi_getparams(&params, &count))
		fi_freeparams(params);
}

int ft_main(int argc, char **argv, const struct ft_case *cases, size_t count)
{
	if (!parse_command(argc, argv)) {
		fprintf(stderr,
			"usage: %s [-l] [-H HOSTS] [-p PROVIDER] [-r ROUNDS] "
			"[-t SECONDS] "
			"[CASE[/VARIANT]]...\n"
			"-l lists the cases; a CASE may be a shell pattern\n"
			"-H spreads the ranks over hosts that loopback joins\n",
			argv[0]);
		return EXIT_USAGE;
	}
	setvbuf(stdout, NULL, _IOLBF, 0);
	load_providers();
	sigemptyset(&awaited_signals);
	sigaddset(&awaited_signals, SIGCHLD);
	sigaddset(&awaited_signals, SIGINT);
	sigaddset(&awaited_signals, SIGTERM);
	sigprocmask(SIG_BLOCK, &awaited_signals, NULL);

	for (size_t i = 0; i < count; i++)
		run_variants(&cases[i]);
	if (command.list)
		return 0;
	if (!tally[PASSED] && !tally[FAILED] && !tally[SKIPPED]) {
		fprintf(stderr, "no such case: -l lists them\n");
		return EXIT_USAGE;
	}
	printf("%d passed, %d failed", tally[PASSED], tally[FAILED]);
	if (tally[SKIPPED])
		printf(", %d skipped", tally[SKIPPED]);
	printf("\n");
	if (tally[FAILED])
		return FT_EXIT_FAILED;
	return tally[PASSED] ? 0 : FT_EXIT_SKIPPED;
}
