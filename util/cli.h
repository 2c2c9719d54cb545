/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef SMR_CLI_H
#define SMR_CLI_H

#include <getopt.h>
#include <stdbool.h>
#include <stddef.h>

#include "command.h"

#define CLI_EXIT_USAGE 2
#define CLI_SIZE_TEXT 32
#define CLI_PRINTF __attribute__((format(printf, 1, 2)))

/* The running subcommand, which messages name; NULL before one is chosen. */
extern const struct command *cli_command;

/*
 * Messages go to stderr as "smr SUBCOMMAND: text". The text is escaped for the
 * terminal, so arguments and names can be passed as they are.
 */
void cli_warn(const char *format, ...) CLI_PRINTF;

/* Returns EXIT_FAILURE. */
int cli_error(const char *format, ...) CLI_PRINTF;

/* Also points to --help, and exits with CLI_EXIT_USAGE. */
_Noreturn void cli_usage_error(const char *format, ...) CLI_PRINTF;

/* Returns status, or a failure if not all of the output was written. */
int cli_finish(int status);

/*
 * getopt_long() that answers -h and --help and reports bad options by itself.
 * An option whose val is a letter has that short form too. With in_order,
 * options end at the first operand. Returns -1 with optind at the operands.
 */
int cli_next_option(int argc, char **argv, const struct option *options,
		    bool in_order);

/* Gives "8 B", "64 KiB" or "4097 B": always exact. Returns text. */
char *cli_size_format(size_t size, char text[CLI_SIZE_TEXT]);

/* The value of an option, or a usage error that names both. */
size_t cli_size_argument(const char *option, const char *text, size_t max);
long cli_number_argument(const char *option, const char *text, long min,
			 long max);

#endif
