/* SPDX-License-Identifier: BSD-2-Clause */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/settings.h"
#include "bench/link.h"
#include "bench/team.h"
#include "doctor/finding.h"
#include "path.h"
#include "plugin.h"

#define TIMEOUT_S 10
#define LONGEST ((size_t) 1 << 20)

/* What a child has learnt of the plugin. */
struct sighting {
	char file[PATH_MAX];
	char settings[4096]; /* each name is followed by '=' */
};

static struct sighting sighting;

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
			       .timeout_s = TIMEOUT_S,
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

static void bounce(struct link *link, char *buffer, size_t size, int sender)
{
	struct fi_context2 context;

	for (size_t i = 0; i < size; i++)
		buffer[i] =
			(char) (link->rank == sender ? (i + size) % 251 : 0);
	if (link->rank == sender)
		link_send(link, buffer, size, TAG_DATA, &context);
	else
		link_receive(link, buffer, size, TAG_DATA, &context);
	for (link_poll(link); link->pending; link_poll(link))
		sched_yield();
	for (size_t i = 0; i < size; i++) {
		if (buffer[i] != (char) ((i + size) % 251))
			team_fail("byte %zu of %zu arrived wrong", i, size);
	}
	team_heartbeat();
}

static void transfer(int rank, void *log)
{
	const struct spec spec = {.test = TEST_LATENCY, .ranks = 2};
	struct link link;
	char *buffer;

	/* A call that fails logs the cause and the remedy, among much else. */
	if (!getenv("FI_LOG_LEVEL")) {
		setenv("FI_LOG_LEVEL", "warn", 1);
		dup2(*(int *) log, STDERR_FILENO);
	}
	/* This traffic does not belong among the job's journals. */
	unsetenv("FI_SMR_JOURNAL_DIR");
	setenv(SMR_RUN_MARK, "1", 1);
	plugin_expose(NULL, false);
	link_open(&link, PLUGIN_PROVIDER, &spec, rank);
	link_greet(&link, spec.ranks);
	buffer = link_buffer_alloc(&link, LONGEST);
	for (size_t size = 1; size <= LONGEST; size *= 4) {
		bounce(&link, buffer, size, 0);
		bounce(&link, buffer, size, 1);
	}
	team_poll_until_all(link_progress, &link);
	link_buffer_free(&link, buffer, LONGEST);
	link_close(&link);
}

/* smr's own first warning in libfabric's log, or NULL. */
static const char *first_warning(int log)
{
	static const char mark[] = "<warn> ";
	static char text[1 << 16];
	ssize_t len = pread(log, text, sizeof(text) - 1, 0);
	char *line;

	text[MAX(len, 0)] = '\0';
	line = strstr(text, ":" PLUGIN_PROVIDER ":");
	line = line ? strstr(line, mark) : NULL;
	if (!line)
		return NULL;
	line[strcspn(line, "\n")] = '\0';
	return line + strlen(mark);
}

void check_transfer(void)
{
	int log = memfd_create("log", 0);
	struct team_job job = {.size = 2,
			       .timeout_s = TIMEOUT_S,
			       .main = transfer,
			       .argument = &log};
	const char *cause;

	/* The ranks must not write over each other's lines. */
	fcntl(log, F_SETFL, O_APPEND);
	if (!*sighting.file)
		finding_report(VERDICT_FAIL, NULL, "not tried, with no plugin");
	else if (team_run(&job))
		finding_report(VERDICT_OK, NULL,
			       "two processes exchanged 1 B to 1 MiB intact");
	else if ((cause = first_warning(log)))
		finding_report(VERDICT_FAIL, NULL, "%s", cause);
	else
		finding_report(VERDICT_FAIL,
			       "FI_LOG_LEVEL=info smr doctor shows more", "%s",
			       job.error);
	if (log >= 0)
		close(log);
}
