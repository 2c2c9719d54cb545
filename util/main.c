/* SPDX-License-Identifier: BSD-2-Clause */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <rdma/fabric.h>

#include "cli.h"
#include "command.h"
#include "plugin.h"
#include "util/compiler.h"

static const struct command *const commands[] = {
	&run_command, &env_command,   &doctor_command,
	&top_command, &bench_command, &journal_command,
};

static void print_help(void)
{
	puts("Usage: smr SUBCOMMAND [ARGUMENT...]\n"
	     "       smr --help | --version\n"
	     "\n"
	     "smr is a libfabric provider for processes on one machine.\n"
	     "\n"
	     "Subcommands:");
	for (size_t i = 0; i < ARRAY_SIZE(commands); i++)
		printf("  %-9s %s\n", commands[i]->name, commands[i]->summary);
	puts("\n"
	     "Examples:\n"
	     "  smr doctor                  check this machine\n"
	     "  smr run mpirun -n 4 ./app   run an MPI job over smr\n"
	     "  smr top --once --queues     see what a hung job waits for\n"
	     "  smr bench --against shm     compare with libfabric's shm\n"
	     "  smr bench --help            show a subcommand's options");
}

static void print_version(void)
{
	uint32_t version = fi_version();

	printf("smr %s (libfabric %u.%u)\n", PACKAGE_VERSION, FI_MAJOR(version),
	       FI_MINOR(version));
}

static const struct command *command_find(const char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(commands); i++) {
		if (!strcmp(name, commands[i]->name))
			return commands[i];
	}
	cli_usage_error("unknown %s '%s'",
			*name == '-' ? "option" : "subcommand", name);
}

static int command_start(int argc, char **argv)
{
	cli_command = command_find(argv[0]);
	if (cli_command->uses_provider) {
		plugin_expose(NULL, false);
		/* Loads the library here, and not once in each fork. */
		fi_version();
	}
	return cli_command->main(argc, argv);
}

int main(int argc, char **argv)
{
	int status = EXIT_SUCCESS;

	/* Keeps each message whole when several processes report at once. */
	setvbuf(stderr, NULL, _IOLBF, 0);
	if (argc < 2)
		cli_usage_error("a subcommand is missing");
	if (!strcmp(argv[1], "--help") || !strcmp(argv[1], "-h"))
		print_help();
	else if (!strcmp(argv[1], "--version"))
		print_version();
	else
		status = command_start(argc - 1, argv + 1);
	return cli_finish(status);
}
