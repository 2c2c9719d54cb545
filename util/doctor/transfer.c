/* SPDX-License-Identifier: BSD-2-Clause */
/* Sends real messages between two processes: by shared memory, and by network.
 */
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/settings.h"
#include "bench/link.h"
#include "bench/team.h"
#include "doctor/finding.h"
#include "path.h"
#include "plugin.h"
#include "run/report.h"

#define LONGEST ((size_t) 1 << 20)

struct attempt {
	int log;
	const char *directory; /* set if the ranks are to use the network */
};

static const char *network_setting(void)
{
	const char *network = getenv("FI_SMR_NETWORK");

	return network && *network ? network : NULL;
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

/* Ranks with socket directories of their own cannot share memory. */
static void move_apart(int rank, const char *parent)
{
	char directory[PATH_MAX];

	if (!path_format(directory, "%s/%d", parent, rank) ||
	    mkdir(directory, 0700))
		team_fail("cannot make a directory in %s", parent);
	setenv("FI_SMR_DIR", directory, 1);
	if (!network_setting())
		setenv("FI_SMR_NETWORK", "auto", 1);
	link_start_library(plugin_provider_list(network_setting()));
}

static void transfer(int rank, void *argument)
{
	const struct attempt *attempt = argument;
	const struct spec spec = {.test = TEST_LATENCY, .ranks = 2};
	struct link link;
	char *buffer;

	/* A call that fails logs the cause and the remedy, among much else. */
	if (!getenv("FI_LOG_LEVEL")) {
		setenv("FI_LOG_LEVEL", "warn", 1);
		dup2(attempt->log, STDERR_FILENO);
	}
	/* This traffic does not belong among the job's journals. */
	unsetenv("FI_SMR_JOURNAL_DIR");
	setenv(SMR_RUN_MARK, "1", 1);
	plugin_expose(NULL, false);
	if (attempt->directory)
		move_apart(rank, attempt->directory);
	else
		setenv("FI_SMR_NETWORK", "none", 1);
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

/* Reports a failure itself, and leaves a success to the caller. */
static bool transfer_try(const char *directory)
{
	struct attempt attempt = {memfd_create("log", 0), directory};
	struct team_job job = {.size = 2,
			       .timeout_s = DOCTOR_TIMEOUT_S,
			       .main = transfer,
			       .argument = &attempt};
	bool works = false;
	const char *cause;

	/* The ranks must not write over each other's lines. */
	fcntl(attempt.log, F_SETFL, O_APPEND);
	if (!doctor_has_plugin())
		finding_report(VERDICT_FAIL, NULL, "not tried, with no plugin");
	else if (team_run(&job))
		works = true;
	else if ((cause = first_warning(attempt.log)))
		finding_report(VERDICT_FAIL, NULL, "%s", cause);
	else
		finding_report(VERDICT_FAIL,
			       "FI_LOG_LEVEL=info smr doctor shows more", "%s",
			       job.error);
	if (attempt.log >= 0)
		close(attempt.log);
	return works;
}

void check_transfer(void)
{
	if (transfer_try(NULL))
		finding_report(VERDICT_OK, NULL,
			       "two processes exchanged 1 B to 1 MiB intact");
}

static int remove_entry(const char *path, const struct stat *status, int type,
			struct FTW *position)
{
	return remove(path);
}

static void network_try(void)
{
	char directory[] = P_tmpdir "/smr-doctor-XXXXXX";
	static struct job_report report;
	bool works;

	if (!mkdtemp(directory)) {
		finding_report(VERDICT_WARN, NULL,
			       "not tried: cannot write in " P_tmpdir ": %s",
			       strerror(errno));
		return;
	}
	job_report_begin(&report, false);
	works = transfer_try(directory);
	job_report_end(&report);
	nftw(directory, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
	if (works)
		finding_report(VERDICT_OK, NULL,
			       "two processes that share no memory exchanged "
			       "1 B to 1 MiB intact, in %llu messages over the "
			       "carrier %s",
			       (unsigned long long) report.remote_messages,
			       report.carrier);
}

/* The carrier opens a port, so it is tried only for those who ask for it. */
void check_network(void)
{
	const char *network = network_setting();

	if (network && !strcasecmp(network, "none"))
		finding_report(doctor_tries_network ? VERDICT_WARN : VERDICT_OK,
			       doctor_tries_network ? "unset it" : NULL,
			       "FI_SMR_NETWORK=none keeps smr on one machine");
	else if (network || doctor_tries_network)
		network_try();
	else
		finding_report(VERDICT_OK, NULL,
			       "only a job on several hosts opens a carrier; "
			       "--network tries one");
}
