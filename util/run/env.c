/* SPDX-License-Identifier: BSD-2-Clause */
/* smr env. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli.h"
#include "run/environment.h"
#include "run/forward.h"

enum {
	OPT_RMA = 256,
	OPT_HEAP,
};

static void print_for_shell(const char *name, int len, const char *value)
{
	printf("export %.*s='", len, name);
	for (; *value; value++)
		if (*value == '\'')
			fputs("'\\''", stdout);
		else
			putchar(*value);
	puts("'");
}

/* A modulefile is Tcl. */
static void print_for_modules(const char *name, int len, const char *value)
{
	printf("setenv %.*s \"", len, name);
	for (; *value; value++) {
		if (strchr("\\\"$[]{}", *value))
			putchar('\\');
		putchar(*value);
	}
	puts("\"");
}

static char **environment_copy(void)
{
	size_t count = 0;
	char **copy;

	while (environ[count])
		count++;
	copy = calloc(count + 1, sizeof(char *));
	if (!copy)
		exit(cli_error("out of memory"));
	return memcpy(copy, environ, count * sizeof(char *));
}

static void print_changes(char **before, bool as_module)
{
	if (as_module)
		puts("#%Module\nmodule-whatis \"Runs MPI jobs over smr\"");
	for (char **entry = environ; *entry; entry++) {
		int len = (int) strcspn(*entry, "=");
		char **old = before;

		while (*old && strcmp(*old, *entry))
			old++;
		if (!*old)
			(as_module ? print_for_modules : print_for_shell)(
				*entry, len, *entry + len + 1);
	}
}

static int env_main(int argc, char **argv)
{
	static const struct option table[] = {
		{"modulefile", no_argument, NULL, 'm'},
		{"rma", no_argument, NULL, OPT_RMA},
		{"heap", no_argument, NULL, OPT_HEAP},
		{"quiet", no_argument, NULL, 'q'},
		{0},
	};
	struct run_options options = {0};
	bool as_module = false;
	static struct job job;
	char **before;
	int option;

	while ((option = cli_next_option(argc, argv, table, true)) != -1) {
		options.rma |= option == OPT_RMA;
		options.heap |= option == OPT_HEAP;
		options.quiet |= option == 'q';
		as_module |= option == 'm';
	}
	job_inspect(argv + optind, &job);
	/* What follows in the shell is an MPI job, whichever it may be. */
	if (optind == argc)
		job.evidence = JOB_LIKELY;
	before = environment_copy();
	if (!environment_prepare(&job, &options))
		forward_variables(&job, options.heap);
	print_changes(before, as_module);
	free(before);
	return EXIT_SUCCESS;
}

const struct command env_command = {
	.name = "env",
	.summary = "print the variables that smr run would set",
	.help = "Usage: smr env [OPTION...] [COMMAND [ARGUMENT...]]\n"
		"\n"
		"Prints, as lines for a shell, what smr run would set for\n"
		"COMMAND, or else for the MPI on PATH. It starts no job.\n"
		"\n"
		"Options:\n"
		"  -m, --modulefile   print a modulefile instead\n"
		"      --heap         as for smr run\n"
		"      --rma          as for smr run\n"
		"  -q, --quiet        as for smr run\n"
		"\n"
		"Examples:\n"
		"  eval \"$(smr env)\"; srun -n 4 ./app\n"
		"  smr env --modulefile mpirun >modules/smr\n",
	.main = env_main,
};
