/* SPDX-License-Identifier: BSD-2-Clause */
#include "run/report.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli.h"
#include "path.h"
#include "run/variable.h"
#include "util/compiler.h"

static bool create_in(struct job_report *report, const char *directory)
{
	int fd = -1;

	if (path_format(report->file, "%s/smr-report-XXXXXX", directory))
		fd = mkstemp(report->file);
	return fd >= 0 && !close(fd);
}

void job_report_begin(struct job_report *report, bool spans_hosts)
{
	const char *directory = getenv("TMPDIR");
	char here[PATH_MAX];

	*report = (struct job_report){0};
	if (!directory || *directory != '/')
		directory = P_tmpdir;
	/* Each host has its own TMPDIR, but a job's directory is common. */
	report->is_common = spans_hosts && getcwd(here, sizeof(here)) &&
			    create_in(report, here);
	if (!report->is_common && !create_in(report, directory))
		exit(cli_error("cannot make a report in %s: %s; set TMPDIR to "
			       "a directory that you can write",
			       directory, strerror(errno)));
	variable_set("FI_SMR_REPORT_FILE", report->file);
}

static void add_to_method(struct report_method *method,
			  const struct report_method *sent)
{
	memcpy(method->name, sent->name, sizeof(sent->name));
	method->messages += sent->messages;
	method->bytes += sent->bytes;
}

static void add_sent(struct job_report *report,
		     const struct report_method *sent)
{
	struct report_method *method = report->methods;

	while (*method->name && strcmp(method->name, sent->name) &&
	       method < &report->methods[REPORT_METHODS_MAX - 1])
		method++;
	add_to_method(method, sent);
	add_to_method(&report->total, sent);
	if (!strcmp(sent->name, "network"))
		report->remote_messages += sent->messages;
}

static void add_line(struct job_report *report, const char *line)
{
	struct report_method sent = {0};
	uint64_t accesses, fallbacks;

	if (!strncmp(line, "opened ", strlen("opened "))) {
		report->opened++;
	} else if (sscanf(line, "closed %" SCNu64 " %" SCNu64, &accesses,
			  &fallbacks) == 2) {
		report->closed++;
		report->accesses += accesses;
		report->fallbacks += fallbacks;
	} else if (sscanf(line, "sent %15s %" SCNu64 " %" SCNu64, sent.name,
			  &sent.messages, &sent.bytes) == 3) {
		add_sent(report, &sent);
	} else if (sscanf(line, "carrier %63s", report->carrier) == 1) {
		report->with_carrier++;
	} else if (!strncmp(line, "note ", strlen("note ")) &&
		   report->note_count++ < REPORT_NOTES_MAX) {
		line += strlen("note ");
		snprintf(report->notes[report->note_count - 1],
			 sizeof(*report->notes), "%.*s",
			 (int) strcspn(line, "\n"), line);
	}
}

void job_report_end(struct job_report *report)
{
	FILE *stream = fopen(report->file, "re");
	char line[1024];

	while (stream && fgets(line, sizeof(line), stream))
		add_line(report, line);
	if (stream)
		fclose(stream);
	unlink(report->file);
	unsetenv("FI_SMR_REPORT_FILE");
}

static void print_traffic(const struct job_report *report)
{
	cli_warn("smr carried %" PRIu64 " messages (%" PRIu64
		 " bytes) and %" PRIu64
		 " RMA and atomic operations for %" PRIu64 " endpoints",
		 report->total.messages, report->total.bytes, report->accesses,
		 report->closed);
	for (size_t i = 0; i < REPORT_METHODS_MAX && *report->methods[i].name;
	     i++)
		cli_warn("  %-10s %12" PRIu64 " messages %16" PRIu64 " bytes",
			 report->methods[i].name, report->methods[i].messages,
			 report->methods[i].bytes);
}

void job_report_print(const struct job_report *report)
{
	if (!report->opened)
		cli_warn("smr was not used: no process opened an endpoint of "
			 "it");
	if (report->closed)
		print_traffic(report);
	if (report->with_carrier)
		cli_warn("%" PRIu64
			 " endpoints reached the network through %s%s",
			 report->with_carrier, report->carrier,
			 report->is_common ?
				 "" :
				 "; other hosts are counted only if "
				 "they share TMPDIR");
	if (report->opened > report->closed)
		cli_warn("%" PRIu64 " endpoints of smr were never closed, so "
			 "their traffic is not known",
			 report->opened - report->closed);
	if (report->fallbacks)
		cli_warn("%" PRIu64 " transfers fell back from one copy to two",
			 report->fallbacks);
	for (size_t i = 0; i < MIN(report->note_count, REPORT_NOTES_MAX); i++)
		cli_warn("%s", report->notes[i]);
	if (report->note_count > REPORT_NOTES_MAX)
		cli_warn("%" PRIu64 " more stalls and fall-backs are left out",
			 report->note_count - REPORT_NOTES_MAX);
	if (report->opened && !report->note_count && !report->fallbacks)
		cli_warn("no stall and no fall-back");
}
