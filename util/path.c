/* SPDX-License-Identifier: BSD-2-Clause */
#include "path.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

bool path_format(char path[PATH_MAX], const char *format, ...)
{
	va_list args;
	int length;

	va_start(args, format);
	length = vsnprintf(path, PATH_MAX, format, args);
	va_end(args);
	return length >= 0 && length < PATH_MAX;
}

bool path_parent(const char *file, char parent[PATH_MAX])
{
	char *slash;

	if (!realpath(file, parent))
		return false;
	slash = strrchr(parent, '/');
	slash[slash == parent] = '\0';
	return true;
}

bool path_list_next(const char **list, char entry[PATH_MAX])
{
	while (*list && **list) {
		const char *start = *list;
		size_t length = strcspn(start, ":");

		*list += length + (start[length] == ':');
		if (length && path_format(entry, "%.*s", (int) length, start))
			return true;
	}
	return false;
}

bool path_is_file(const char *file)
{
	struct stat status;

	return !stat(file, &status) && S_ISREG(status.st_mode);
}

static bool is_program(const char *file)
{
	return path_is_file(file) && !access(file, X_OK);
}

bool path_find_program(const char *name, char file[PATH_MAX])
{
	const char *list = getenv("PATH");
	char directory[PATH_MAX];

	if (strchr(name, '/'))
		return path_format(file, "%s", name) && is_program(file);
	if (!list)
		list = "/bin:/usr/bin";
	while (path_list_next(&list, directory)) {
		if (path_format(file, "%s/%s", directory, name) &&
		    is_program(file))
			return true;
	}
	return false;
}
