/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef SMR_COMMAND_H
#define SMR_COMMAND_H

#include <stdbool.h>

/* One subcommand. Each has a row in the table in main.c. */
struct command {
	const char *name;
	const char *summary; /* one line, for smr --help */
	const char *help;    /* usage, options and examples */
	/* argv[0] is the subcommand's name. Returns the exit status. */
	int (*main)(int argc, char **argv);
	bool uses_provider; /* in this process or its forks */
};

extern const struct command run_command;
extern const struct command env_command;
extern const struct command bench_command;
extern const struct command doctor_command;
extern const struct command top_command;
extern const struct command journal_command;

#endif
