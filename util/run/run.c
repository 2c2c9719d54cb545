/* SPDX-License-Identifier: BSD-2-Clause */
/* smr run. */
#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/settings.h"
#include "cli.h"
#include "run/environment.h"
#include "run/forward.h"
#include "run/hosts.h"
#include "run/report.h"

/* As a shell reports them. */
#define EXIT_CANNOT_RUN 126
#define EXIT_NOT_FOUND 127
#define EXIT_SIGNALLED 128

enum {
	OPT_RMA = 256,
	OPT_HEAP,
	OPT_REPORT,
	OPT_AGENT,
};

/* Becoming the command leaves signals and the exit status to it. */
static int become(char **command)
{
	int error;

	execvp(command[0], command);
	error = errno;
	cli_error("cannot run '%s': %s", command[0], strerror(error));
	return error == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
}

/* A terminal signals the child itself; what a process sends is passed on. */
static int await_child(pid_t child, const sigset_t *signals)
{
	siginfo_t info;
	int status;

	while (waitpid(child, &status, WNOHANG) != child)
		if (sigwaitinfo(signals, &info) > 0 &&
		    info.si_signo != SIGCHLD && info.si_code != SI_KERNEL)
			kill(child, info.si_signo);
	return status;
}

static int run_and_report(char **command, struct job_report *report)
{
	static const int caught[] = {SIGCHLD, SIGHUP,  SIGINT, SIGQUIT,
				     SIGTERM, SIGUSR1, SIGUSR2};
	sigset_t signals, before;
	int status = 0;
	pid_t child;

	sigemptyset(&signals);
	for (size_t i = 0; i < sizeof(caught) / sizeof(*caught); i++)
		sigaddset(&signals, caught[i]);
	signal(SIGCHLD, SIG_DFL);
	sigprocmask(SIG_BLOCK, &signals, &before);
	child = fork();
	if (!child) {
		prctl(PR_SET_PDEATHSIG, SIGTERM);
		sigprocmask(SIG_SETMASK, &before, NULL);
		_exit(become(command));
	}
	if (child < 0)
		cli_error("cannot start '%s': %s", command[0], strerror(errno));
	else
		status = await_child(child, &signals);
	job_report_end(report);
	if (child < 0)
		return EXIT_CANNOT_RUN;
	job_report_print(report);
	return WIFSIGNALED(status) ? EXIT_SIGNALLED + WTERMSIG(status) :
				     WEXITSTATUS(status);
}

static int start(char **command, const struct run_options *options,
		 bool reports)
{
	static struct job_report report;
	static struct job job;
	bool uses_smr;

	job_inspect(command, &job);
	uses_smr = !environment_prepare(&job, options);
	if (reports)
		job_report_begin(&report, hosts_include_others(&job));
	if (uses_smr) {
		setenv(SMR_RUN_MARK, "1", 1);
		forward_variables(&job, options->heap);
	}
	return reports ? run_and_report(command, &report) : become(command);
}

static int run_main(int argc, char **argv)
{
	static const struct option table[] = {
		{"rma", no_argument, NULL, OPT_RMA},
		{"report", no_argument, NULL, OPT_REPORT},
		{"heap", no_argument, NULL, OPT_HEAP},
		{"quiet", no_argument, NULL, 'q'},
		{FORWARD_AGENT_OPTION, required_argument, NULL, OPT_AGENT},
		{0},
	};
	struct run_options options = {0};
	char *forwarded = NULL;
	bool reports = false;
	int option;

	while ((option = cli_next_option(argc, argv, table, true)) != -1) {
		options.rma |= option == OPT_RMA;
		options.heap |= option == OPT_HEAP;
		options.quiet |= option == 'q';
		reports |= option == OPT_REPORT;
		if (option == OPT_AGENT)
			forwarded = optarg;
	}
	if (optind == argc)
		cli_usage_error("the command to run is missing");
	if (forwarded) {
		forward_receive(forwarded);
		return become(argv + optind);
	}
	return start(argv + optind, &options, reports);
}

const struct command run_command = {
	.name = "run",
	.summary = "run a libfabric program or an MPI job over smr",
	.help = "Usage: smr run [OPTION...] [--] COMMAND [ARGUMENT...]\n"
		"\n"
		"Runs COMMAND with the variables that make libfabric and its\n"
		"MPI use smr. If your own variables or the MPI rule that out,\n"
		"it says so and runs the job as it is.\n"
		"\n"
		"Options:\n"
		"      --heap     take large allocations from the shared "
		"heap,\n"
		"                 so that long messages need one copy\n"
		"      --report   say at the end what smr carried, and how\n"
		"      --rma      use smr's RMA and atomics for all windows\n"
		"  -q, --quiet    do not say what the MPI loses over "
		"libfabric\n"
		"\n"
		"Examples:\n"
		"  smr run mpirun -n 4 ./app\n"
		"  smr run mpirun -H a:4,b:4 ./app\n"
		"  smr run --report srun -n 4 ./app\n"
		"  smr run fi_info\n",
	.main = run_main,
};
