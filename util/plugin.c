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

#include "ask.h"
#include "cli.h"
#include "path.h"
#include "util/compiler.h"

#define PROVIDER_PATH "FI_PROVIDER_PATH"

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

static bool is_in(const char *parent, const char *child, const char *name,
		  char found[PATH_MAX])
{
	char file[PATH_MAX];

	return path_format(file, "%s/%s/%s", parent, child, name) &&
	       path_parent(file, found);
}

/* Finds the directory of a library: in a build tree, or under libdir/child. */
static bool find_own(const char *child, const char *name, char found[PATH_MAX])
{
	char bindir[PATH_MAX], libdir[PATH_MAX];

	if (path_parent("/proc/self/exe", bindir) &&
	    (is_in(bindir, ".libs", name, found) ||
	     (libdir_from_bindir(bindir, libdir) &&
	      is_in(libdir, child, name, found)) ||
	     (path_format(libdir, "%s/../lib", bindir) &&
	      is_in(libdir, child, name, found))))
		return true;
	return is_in(SMR_LIBDIR, child, name, found);
}

const char *plugin_directory(void)
{
	static char found[PATH_MAX];

	return find_own("libfabric", PLUGIN_FILE, found) ? found : NULL;
}

const char *plugin_heap_library(void)
{
	static char file[PATH_MAX];
	char directory[PATH_MAX];

	if (!find_own("smr", PLUGIN_HEAP_FILE, directory) ||
	    !path_format(file, "%s/" PLUGIN_HEAP_FILE, directory))
		return NULL;
	return file;
}

/*
 * smr finds a provider that FI_PROVIDER hides, but ofi_rxm does not. The entry
 * "verbs;smr" names a layering that does not exist: it keeps verbs in sight of
 * ofi_rxm, and yet lets no answer from either through to the program.
 */
const char *plugin_provider_list(const char *network)
{
	static char list[128];

	if (network && !strcasecmp(network, "auto"))
		network = "verbs;ofi_rxm";
	if (!network || !strchr(network, ';'))
		return PLUGIN_PROVIDER;
	snprintf(list, sizeof(list), PLUGIN_PROVIDER ",%.*s;" PLUGIN_PROVIDER,
		 (int) MIN(strcspn(network, ",;"), 64), network);
	return list;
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

static bool path_has(const char *wanted)
{
	const char *rest = getenv(PROVIDER_PATH);
	char entry[PATH_MAX], known[PATH_MAX];

	if (rest)
		rest += *rest == '@';
	while (path_list_next(&rest, entry))
		if (!strcmp(entry, wanted) ||
		    (realpath(entry, known) && !strcmp(known, wanted)))
			return true;
	return false;
}

static void path_append(const char *entry)
{
	const char *old = getenv(PROVIDER_PATH);
	char *list;

	if (strchr(entry, ':'))
		exit(cli_error(PROVIDER_PATH " cannot hold a directory with "
					     "':' in its name: move %s",
			       entry));
	if (path_has(entry))
		return;
	if (!old)
		old = "";
	if (asprintf(&list, "%s%s%s", old, old[*old == '@'] ? ":" : "", entry) <
		    0 ||
	    setenv(PROVIDER_PATH, list, 1))
		exit(cli_error("cannot set " PROVIDER_PATH ": %s",
			       strerror(errno)));
	free(list);
}

static void add_directory(const char *parent, const char *child)
{
	char directory[PATH_MAX], real[PATH_MAX];

	if (path_format(directory, "%s/%s", parent, child) &&
	    realpath(directory, real) && holds_providers(real))
		path_append(real);
}

/* Where the MPI's libfabric, and the plugin's, would have looked by default. */
static void add_default_directories(const char *plugin, const char *mpi_prefix)
{
	const char *libraries = getenv("LD_LIBRARY_PATH");
	char libfabric[PATH_MAX], libdir[PATH_MAX];

	if (ask_library(plugin, "libfabric.so", libfabric) &&
	    path_parent(libfabric, libdir)) {
		add_directory(libdir, "libfabric");
		add_directory(libdir, ".");
	}
	while (path_list_next(&libraries, libdir))
		add_directory(libdir, ".");
	if (mpi_prefix) {
		add_directory(mpi_prefix, "lib/libfabric");
		add_directory(mpi_prefix, "lib");
	}
}

void plugin_expose(const char *mpi_prefix, bool is_intel)
{
	const char *old = getenv(PROVIDER_PATH),
		   *directory = plugin_directory();
	/* A lone @ stands for the default directory. */
	bool user_chose_path = old && *old && strcmp(old, "@");
	char entry[PATH_MAX];

	if (!directory || !path_format(entry, "+%s/" PLUGIN_FILE, directory))
		return;
	/* Intel's libfabric reads only the first directory, and single files.
	 */
	if (is_intel && !user_chose_path) {
		add_directory(mpi_prefix, "opt/mpi/libfabric/lib/prov");
		add_directory(mpi_prefix, "libfabric/lib/prov");
		add_directory(mpi_prefix, "lib");
	}
	add_directory(directory, ".");
	if (!user_chose_path)
		add_default_directories(entry + 1, mpi_prefix);
	if (is_intel)
		path_append(entry);
}
