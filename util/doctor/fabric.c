/* SPDX-License-Identifier: BSD-2-Clause */
/* Checks libfabric, the plugin and the settings. */
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/settings.h"
#include "bench/link.h"
#include "bench/team.h"
#include "doctor/finding.h"
#include "path.h"
#include "plugin.h"

/* What a child has learnt of the plugin. */
struct sighting {
	char file[PATH_MAX];
	char settings[4096]; /* each name is followed by '=' */
};

static struct sighting sighting;

bool doctor_has_plugin(void)
{
	return *sighting.file;
}

void check_libfabric(void)
{
	uint32_t version = fi_version();
	const char *file = plugin_loaded_file("/libfabric.so");
	bool is_old = version < FI_VERSION(1, 17);

	finding_report(is_old ? VERDICT_FAIL : VERDICT_OK,
		       is_old ? "install libfabric 1.17 or later" : NULL,
		       "version %u.%u, from %s", FI_MAJOR(version),
		       FI_MINOR(version), file ? file : "this program");
}

static void plugin_look(int rank, void *is_unaided)
{
	struct sighting *seen = team_result();
	struct fi_param *params;
	const char *file;
	size_t used = 0;
	int count;

	if (*(bool *) is_unaided)
		unsetenv("FI_PROVIDER_PATH");
	else
		plugin_expose(NULL, false);
	setenv(SMR_RUN_MARK, "1", 1);
	link_start_library(PLUGIN_PROVIDER);
	link_check("fi_getparams", fi_getparams(&params, &count));
	for (int i = 0; i < count && used < sizeof(seen->settings); i++) {
		if (strstr(params[i].name, SMR_SETTING_PREFIX))
			used += (size_t) snprintf(seen->settings + used,
						  sizeof(seen->settings) - used,
						  "%s=", params[i].name);
	}
	fi_freeparams(params);
	file = plugin_loaded_file("/" PLUGIN_FILE);
	if (!used || !file || !realpath(file, seen->file))
		team_fail("libfabric has loaded no " PLUGIN_FILE);
}

static bool plugin_sight(struct sighting *seen, bool is_unaided)
{
	struct team_job job = {.size = 1,
			       .timeout_s = DOCTOR_TIMEOUT_S,
			       .main = plugin_look,
			       .argument = &is_unaided,
			       .result = seen,
			       .result_size = sizeof(*seen)};

	return team_run(&job);
}

void check_plugin(void)
{
	const char *directory = plugin_directory();
	struct sighting unaided;

	if (!plugin_sight(&sighting, false)) {
		if (directory)
			finding_report(
				VERDICT_FAIL,
				"FI_LOG_LEVEL=debug smr doctor shows why",
				"libfabric cannot load %s/" PLUGIN_FILE,
				directory);
		else
			finding_report(VERDICT_FAIL,
				       "install smr, or add the plugin's "
				       "directory to FI_PROVIDER_PATH",
				       "libfabric finds no " PLUGIN_FILE);
	} else if (!plugin_sight(&unaided, true)) {
		finding_report(VERDICT_OK, NULL,
			       "%s, found through smr run or FI_PROVIDER_PATH",
			       sighting.file);
	} else if (!strcmp(unaided.file, sighting.file)) {
		finding_report(VERDICT_OK, NULL,
			       "%s, which libfabric finds by itself",
			       sighting.file);
	} else {
		finding_report(VERDICT_WARN, "remove one of them",
			       "%s, but by itself libfabric finds %s",
			       sighting.file, unaided.file);
	}
}

/* The transfer records nothing, so it would not show this. */
static void check_journal_directory(void)
{
	const char *directory = getenv("FI_SMR_JOURNAL_DIR");
	char inside[PATH_MAX];

	if (!directory || !*directory)
		return;
	errno = ENAMETOOLONG;
	if (!path_format(inside, "%s/.", directory) || access(inside, W_OK))
		finding_report(
			VERDICT_FAIL,
			"give a directory that you can write, or unset it",
			"FI_SMR_JOURNAL_DIR cannot take a journal: %s",
			strerror(errno));
}

void check_settings(void)
{
	const char *chosen = getenv("FI_PROVIDER");
	bool is_default = true;

	if (chosen && *chosen &&
	    (*chosen == '^') == !!strcasestr(chosen, PLUGIN_PROVIDER))
		finding_report(VERDICT_WARN, "unset it",
			       "FI_PROVIDER=%s hides smr from your programs",
			       chosen);
	for (char **entry = environ; *entry; entry++) {
		size_t len = strcspn(*entry, "=") + 1;

		if (strncmp(*entry, SMR_SETTING_PREFIX,
			    strlen(SMR_SETTING_PREFIX)))
			continue;
		is_default = false;
		if (!*sighting.file ||
		    memmem(sighting.settings, strlen(sighting.settings), *entry,
			   len))
			finding_report(VERDICT_OK, NULL, "%s", *entry);
		else
			finding_report(VERDICT_WARN,
				       "see man fi_smr for the names",
				       "%s is no setting of smr", *entry);
	}
	if (is_default)
		finding_report(VERDICT_OK, NULL, "no FI_SMR_ variable is set");
	check_journal_directory();
}
