/* SPDX-License-Identifier: BSD-2-Clause */
#include "journal.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "cli.h"

enum {
	OPT_JSON = 256
};

static const struct option option_table[] = {
	{"peer", required_argument, NULL, 'p'},
	{"tag", required_argument, NULL, 't'},
	{"hex", no_argument, NULL, 'x'},
	{"json", no_argument, NULL, OPT_JSON},
	{0},
};

static uint64_t tag_parse(const char *text)
{
	uint64_t tag;
	char *end;

	errno = 0;
	tag = strtoull(text, &end, strncasecmp(text, "0x", 2) ? 10 : 16);
	if (!isdigit((unsigned char) *text) || *end || errno)
		cli_usage_error("--tag: '%s' is not a 64-bit number, such as "
				"42 or 0x2a",
				text);
	return tag;
}

static struct journal_options options_parse(int argc, char **argv)
{
	struct journal_options options = {0};
	int option;

	while ((option = cli_next_option(argc, argv, option_table, false)) !=
	       -1) {
		if (option == 'p')
			options.peer = optarg;
		if (option == 't')
			options.tag = tag_parse(optarg);
		options.has_tag |= option == 't';
		options.hex |= option == 'x';
		options.json |= option == OPT_JSON;
	}
	return options;
}

static const struct journal_view *view_find(const char *action)
{
	if (!action)
		cli_usage_error("dump, stats or verify is missing");
	if (!strcmp(action, "dump"))
		return &journal_dump_view;
	if (!strcmp(action, "stats"))
		return &journal_stats_view;
	if (!strcmp(action, "verify"))
		return &journal_verify_view;
	cli_usage_error("unknown action '%s'", action);
}

static int journal_main(int argc, char **argv)
{
	struct journal_options options = options_parse(argc, argv);
	const struct journal_view *view = view_find(argv[optind]);
	bool good = true;

	if (optind + 1 == argc)
		cli_usage_error("a journal or a directory is missing");
	if (options.hex && view != &journal_dump_view)
		cli_usage_error("--hex applies to dump only");
	if ((options.peer || options.has_tag) && view == &journal_verify_view)
		cli_usage_error(
			"verify checks every record, and has no filter");
	for (int i = optind + 1; i < argc; i++)
		good &= journal_walk(argv[i], view, &options);
	if (view->end)
		view->end(&options);
	return good ? EXIT_SUCCESS : EXIT_FAILURE;
}

const struct command journal_command = {
	.name = "journal",
	.summary = "inspect the messages that endpoints have recorded",
	.help = "Usage: smr journal ACTION [OPTION...] DIR_OR_FILE...\n"
		"\n"
		"Reads what programs recorded with FI_SMR_JOURNAL_DIR set.\n"
		"\n"
		"Actions:\n"
		"  dump     print each message\n"
		"  stats    show who sent how much to whom, and the sizes\n"
		"  verify   check every record\n"
		"\n"
		"Options:\n"
		"  -p, --peer NAME   only messages to this address\n"
		"  -t, --tag TAG     only tagged messages with this tag\n"
		"  -x, --hex         dump the payloads too\n"
		"      --json        print one object a line\n"
		"\n"
		"Examples:\n"
		"  FI_SMR_JOURNAL_DIR=$PWD/log smr run mpirun -n 4 ./app\n"
		"  smr journal stats log\n"
		"  smr journal dump --tag 0x2a --hex log\n",
	.main = journal_main,
};
