/* SPDX-License-Identifier: BSD-2-Clause */
#include "cli.h"

#include <ctype.h>
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "escape.h"
#include "util/size.h"

#define MAX_OPTIONS 32

const struct command *cli_command;

static void print_command_name(void)
{
	fputs("smr", stderr);
	if (cli_command)
		fprintf(stderr, " %s", cli_command->name);
}

__attribute__((format(printf, 1, 0))) static void
print_message(const char *format, va_list args)
{
	char text[2048];

	vsnprintf(text, sizeof(text), format, args);
	print_command_name();
	fputs(": ", stderr);
	escape_terminal(stderr, text, strlen(text));
	fputc('\n', stderr);
}

void cli_warn(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	print_message(format, args);
	va_end(args);
}

int cli_error(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	print_message(format, args);
	va_end(args);
	return EXIT_FAILURE;
}

void cli_usage_error(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	print_message(format, args);
	va_end(args);
	fputs("Try '", stderr);
	print_command_name();
	fputs(" --help'.\n", stderr);
	exit(CLI_EXIT_USAGE);
}

int cli_finish(int status)
{
	if (fflush(stdout) || ferror(stdout))
		return cli_error("cannot write the output: %s",
				 strerror(errno));
	return status;
}

/* Copies the options, adds --help, and derives getopt's string of letters. */
static void complete_options(const struct option *options, struct option *all,
			     char *letters)
{
	size_t count = 0;

	for (; options && options[count].name && count < MAX_OPTIONS; count++)
		all[count] = options[count];
	all[count++] = (struct option){"help", no_argument, NULL, 'h'};

	for (size_t i = 0; i < count; i++) {
		if (all[i].val > 'z' || !isalpha(all[i].val))
			continue;
		*letters++ = (char) all[i].val;
		if (all[i].has_arg == required_argument)
			*letters++ = ':';
	}
}

static _Noreturn void refuse_option(char **argv, int index_before)
{
	const char *last = argv[optind - 1];

	/* Inside a cluster of letters, optind has not moved yet. */
	if (optind == index_before || strncmp(last, "--", 2))
		cli_usage_error("unknown option '-%c'", optopt);
	if (optopt)
		cli_usage_error("option '%s' takes no value", last);
	cli_usage_error("unknown or ambiguous option '%s'", last);
}

int cli_next_option(int argc, char **argv, const struct option *options,
		    bool in_order)
{
	struct option all[MAX_OPTIONS + 2] = {0};
	char letters[2 * MAX_OPTIONS + 4] = "+:";
	int index_before = optind, option;

	complete_options(options, all, letters + 2);
	option = getopt_long(argc, argv, in_order ? letters : letters + 1, all,
			     NULL);
	if (option == 'h') {
		fputs(cli_command->help, stdout);
		exit(cli_finish(EXIT_SUCCESS));
	}
	if (option == ':')
		cli_usage_error("option '%s' needs a value", argv[optind - 1]);
	if (option == '?')
		refuse_option(argv, index_before);
	return option;
}

char *cli_size_format(size_t size, char text[CLI_SIZE_TEXT])
{
	static const char *const units[] = {"B", "KiB", "MiB", "GiB"};
	size_t unit = 0;

	for (; unit < 3 && size && size % 1024 == 0; unit++)
		size /= 1024;
	snprintf(text, CLI_SIZE_TEXT, "%zu %s", size, units[unit]);
	return text;
}

size_t cli_size_argument(const char *option, const char *text, size_t max)
{
	char limit[CLI_SIZE_TEXT];
	size_t size;

	if (!size_parse(text, &size))
		cli_usage_error("%s: '%s' is not a size such as 8, 64k or 4M",
				option, text);
	if (size > max)
		cli_usage_error("%s: '%s' is above the limit of %s", option,
				text, cli_size_format(max, limit));
	return size;
}

long cli_number_argument(const char *option, const char *text, long min,
			 long max)
{
	char *end;
	long value;

	errno = 0;
	value = strtol(text, &end, 10);
	if (errno || end == text || *end || value < min || value > max)
		cli_usage_error("%s: '%s' is not a number from %ld to %ld",
				option, text, min, max);
	return value;
}
