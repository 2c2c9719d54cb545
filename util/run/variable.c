/* SPDX-License-Identifier: BSD-2-Clause */
/* Sets variables for the job. */
#include "run/variable.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli.h"

void variable_set(const char *name, const char *value)
{
	if (setenv(name, value, 1))
		exit(cli_error("cannot set %s: %s", name, strerror(errno)));
}

void variable_set_unless_set(const char *name, const char *value)
{
	const char *old = getenv(name);

	if (!old || !*old)
		variable_set(name, value);
}

static bool list_has(const char *list, const char *item, char separator)
{
	size_t length = strlen(item);

	for (; list; list = strchr(list, separator)) {
		list += *list == separator;
		if (!strncmp(list, item, length) &&
		    (!list[length] || list[length] == separator))
			return true;
	}
	return false;
}

void variable_prepend(const char *name, const char *item, char separator)
{
	const char *old = getenv(name);
	char *list;

	variable_set_unless_set(name, item);
	if (!old || !*old || list_has(old, item, separator))
		return;
	if (asprintf(&list, "%s%c%s", item, separator, old) < 0)
		exit(cli_error("out of memory"));
	variable_set(name, list);
	free(list);
}
