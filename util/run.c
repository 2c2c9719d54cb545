/* SPDX-License-Identifier: BSD-2-Clause */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli.h"
#include "plugin.h"

static int run_main(int argc, char **argv)
{
	cli_next_option(argc, argv, NULL, true);
	if (optind == argc)
		cli_usage_error("the command to run is missing");
	setenv("FI_PROVIDER", PLUGIN_PROVIDER, 0);
	execvp(argv[optind], argv + optind);
	return cli_error("cannot run '%s': %s", argv[optind], strerror(errno));
}

const struct command run_command = {
	.name = "run",
	.summary = "run a libfabric program or an MPI job over smr",
	.help = "Usage: smr run COMMAND [ARGUMENT...]\n",
	.main = run_main,
};
