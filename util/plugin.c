/* SPDX-License-Identifier: BSD-2-Clause */
#include "plugin.h"

#include <dirent.h>
#include <errno.h>
#include <limits.h>
#include <link.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "path.h"

#define PROVIDER_PATH "FI_PROVIDER_PATH"

static bool user_chose_path;

/* Leads from the configured bindir to libdir, so a moved prefix works. */
static bool libdir_from_bindir(const char *bindir, char libdir[PATH_MAX])
{
	static const char bin[] = SMR_BINDIR "/", lib[] = SMR_LIBDIR "/";
	char up[sizeof(bin) * 3] = "";
	size_t common = 0;

	for (size_t i = 0; bin[i] && bin[i] == lib[i]; i++) {
		if (bin[i] == '/')
			common = i + 1;
	}
	for (size_t i = common; bin[i]; i++) {
		if (bin[i] == '/' && i && bin[i - 1] != '/')
			strcat(up, "../");
	}
	return path_format(libdir, "%s/%s%s", bindir, up, lib + common);
}

static bool plugin_is_in(const char *parent, const char *child,
			 char found[PATH_MAX])
{
	char file[PATH_MAX];

	return path_format(file, "%s/%s/" PLUGIN_FILE, parent, child) &&
	       path_parent(file, found);
}

const char *plugin_directory(void)
{
	static char found[PATH_MAX];
	char bindir[PATH_MAX], libdir[PATH_MAX];

	if (path_parent("/proc/self/exe", bindir) &&
	    (plugin_is_in(bindir, ".libs", found) ||
	     (libdir_from_bindir(bindir, libdir) &&
	      plugin_is_in(libdir, "libfabric", found)) ||
	     plugin_is_in(bindir, "../lib/libfabric", found)))
		return found;
	return plugin_is_in(SMR_LIBDIR, "libfabric", found) ? found : NULL;
}

/* Replaces a part of a path with the first whole one that has it. */
static int find_object(struct dl_phdr_info *object, size_t size, void *text)
{
	if (!strstr(object->dlpi_name, *(const char **) text))
		return 0;
	*(const char **) text = object->dlpi_name;
	return 1;
}

const char *plugin_loaded_file(const char *part)
{
	return dl_iterate_phdr(find_object, &part) ? part : NULL;
}

static bool holds_providers(const char *directory)
{
	static const char suffix[] = "-fi.so";
	DIR *stream = opendir(directory);
	const struct dirent *entry;
	bool found = false;

	if (!stream)
		return false;
	while (!found && (entry = readdir(stream))) {
		const char *match = strstr(entry->d_name, suffix);

		found = match && !strcmp(match, suffix);
	}
	closedir(stream);
	return found;
}

static int provider_path_add(const char *directory)
{
	const char *old = getenv(PROVIDER_PATH);
	char entry[PATH_MAX], known[PATH_MAX], wanted[PATH_MAX];
	const char *rest;
	char *list;
	int ret;

	if (!realpath(directory, wanted) || !holds_providers(wanted))
		return 0;
	if (strchr(wanted, ':'))
		return -EINVAL;
	if (!old)
		old = "";
	rest = old + (*old == '@');
	if (asprintf(&list, "%s%s%s", old, *rest ? ":" : "", wanted) < 0)
		return -ENOMEM;
	while (path_list_next(&rest, entry)) {
		if (realpath(entry, known) && !strcmp(known, wanted)) {
			free(list);
			return 0;
		}
	}
	ret = setenv(PROVIDER_PATH, list, 1) ? -errno : 0;
	free(list);
	return ret;
}

int plugin_keep_providers_of(const char *libdir)
{
	char directory[PATH_MAX];
	int ret;

	if (user_chose_path || !getenv(PROVIDER_PATH) ||
	    !path_format(directory, "%s/libfabric", libdir))
		return 0;
	ret = provider_path_add(directory);
	return ret ? ret : provider_path_add(libdir);
}

int plugin_expose(void)
{
	const char *old = getenv(PROVIDER_PATH);
	const char *libraries = getenv("LD_LIBRARY_PATH");
	const char *directory = plugin_directory();
	const char *libfabric = plugin_loaded_file("/libfabric.so");
	char libdir[PATH_MAX];
	int ret;

	/* A lone @ stands for the default directory. */
	user_chose_path = old && *old && strcmp(old, "@");
	if (!directory)
		return 0;
	ret = provider_path_add(directory);
	if (!ret && libfabric && path_parent(libfabric, libdir))
		ret = plugin_keep_providers_of(libdir);
	while (!ret && !user_chose_path && path_list_next(&libraries, libdir))
		ret = provider_path_add(libdir);
	return ret;
}
