/* SPDX-License-Identifier: BSD-2-Clause */
#include "journal.h"

#include <errno.h>
#include <glob.h>
#include <limits.h>
#include <sched.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <unistd.h>

#include "sandbox.h"

static char root[] = "/tmp/smr-journal-XXXXXX";

int ft_journal_main(int argc, char **argv, const struct ft_case *cases,
		    size_t count)
{
	int status;

	if (!mkdtemp(root)) {
		perror(root);
		return EXIT_FAILURE;
	}
	status = ft_main(argc, argv, cases, count);
	return ft_remove_tree(root) ? status : EXIT_FAILURE;
}

static const char *directory(void)
{
	static char path[sizeof(root) + FT_NAME_SIZE];
	char name[FT_NAME_SIZE];

	ft_name(name, "journals");
	snprintf(path, sizeof(path), "%s%s", root, strrchr(name, '/'));
	return path;
}

const char *ft_journal_enable(void)
{
	FT_CHECK(!mkdir(directory(), 0700) || errno == EEXIST);
	setenv("FI_SMR_JOURNAL_DIR", directory(), 1);
	return directory();
}

void ft_journal_confine(const char *size)
{
	char options[32];

	snprintf(options, sizeof(options), "size=%s", size);
	if (unshare(CLONE_NEWNS))
		ft_isolate(0, CLONE_NEWNS);
	if (mount("none", "/", NULL, MS_REC | MS_PRIVATE, NULL) ||
	    mount("tmpfs", directory(), "tmpfs", 0, options))
		ft_skip("cannot mount a tmpfs in a namespace of its own");
}

long ft_journal_count(const char *options, const char *format, ...)
{
	char command[PATH_MAX], text[128], *line = NULL;
	size_t room = 0;
	long count = 0;
	va_list args;
	FILE *dump;

	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	setenv("FT_COMMAND", FT_PLUGIN_DIR "/../smr", 1);
	snprintf(command, sizeof(command),
		 "\"$FT_COMMAND\" journal dump --json %s %s", options,
		 directory());
	dump = popen(command, "r"); // NOLINT(cert-env33-c): our own text
	if (!dump)
		ft_fail("cannot run %s", command);
	while (getline(&line, &room, dump) > 0)
		count += !!strstr(line, text);
	free(line);
	if (pclose(dump))
		ft_fail("%s failed", command);
	return count;
}

const char *ft_journal_path(void)
{
	static char path[PATH_MAX];
	glob_t found;

	snprintf(path, sizeof(path), "%s/*", directory());
	if (glob(path, 0, NULL, &found) || found.gl_pathc != 1)
		ft_fail("%s is not exactly one file", path);
	snprintf(path, sizeof(path), "%s", found.gl_pathv[0]);
	globfree(&found);
	return path;
}

struct stat ft_journal_stat(void)
{
	struct stat status;

	FT_OK(stat(ft_journal_path(), &status));
	return status;
}
