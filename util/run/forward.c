/* SPDX-License-Identifier: BSD-2-Clause */
/* Forwards variables to the other hosts of an Open MPI job. */
#include "run/forward.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/settings.h"
#include "cli.h"
#include "run/variable.h"

#define FORWARDED_BY_PMIX "PMIX_MCA_pmdl_ompi_include_envars"
#define LAUNCH_AGENT MCA "orte_launch_agent"
#define AGENT_WORDS " run --" FORWARD_AGENT_OPTION " "

/* What a shell, and Open MPI's splitting of words, leave as it is. */
static bool is_plain(char c)
{
	return isalnum((unsigned char) c) || (c && strchr("_-+./:=@", c));
}

static bool is_plain_word(const char *word)
{
	while (is_plain(*word))
		word++;
	return !*word;
}

static bool is_forwarded(const char *entry, bool with_preload)
{
	return !strncmp(entry, "FI_", strlen("FI_")) ||
	       (with_preload &&
		!strncmp(entry, "LD_PRELOAD=", strlen("LD_PRELOAD=")));
}

/* NAME=VALUE,NAME=VALUE with %XX for each other byte, as in a URL. */
static void encode_variables(FILE *out, bool with_preload)
{
	fputs(SMR_RUN_MARK "=1", out);
	for (char **entry = environ; *entry; entry++) {
		if (!is_forwarded(*entry, with_preload))
			continue;
		fputc(',', out);
		for (const char *c = *entry; *c; c++)
			fprintf(out, is_plain(*c) ? "%c" : "%%%02x",
				(unsigned char) *c);
	}
}

static bool decode(char *text)
{
	char *out = text;

	for (const char *in = text; *in; in++) {
		if (*in != '%') {
			*out++ = *in;
			continue;
		}
		if (!isxdigit((unsigned char) in[1]) ||
		    !isxdigit((unsigned char) in[2]))
			return false;
		*out++ = (char) strtol((char[]){in[1], in[2], 0}, NULL, 16);
		in += 2;
	}
	*out = '\0';
	return true;
}

void forward_receive(char *encoded)
{
	for (char *entry; (entry = strsep(&encoded, ","));) {
		char *value = decode(entry) ? strchr(entry, '=') : NULL;

		if (!value)
			cli_usage_error("--" FORWARD_AGENT_OPTION
					" is only for Open MPI's launcher");
		*value = '\0';
		variable_set(entry, value + 1);
	}
}

/* The site's command for the daemon, less what an outer smr run has added. */
static const char *daemon_command(const struct job *job)
{
	const char *command = getenv(LAUNCH_AGENT), *ours;

	if (!command || !*command)
		command = mpi_parameter(&job->mpi, "orte_launch_agent");
	if (!command)
		return "orted";
	ours = strstr(command, AGENT_WORDS);
	ours = ours ? strchr(ours + strlen(AGENT_WORDS), ' ') : NULL;
	return ours ? ours + 1 : command;
}

/*
 * Open MPI 4 has a list of variables to forward, mca_base_env_list, but aborts
 * any job that has both that list and an option -x. So this command goes in
 * front of the daemon on each other host, whose ranks inherit the variables.
 * A job on one machine starts no daemon.
 */
static void wrap_daemon(const struct job *job, bool with_preload)
{
	char self[PATH_MAX], *agent;
	bool is_usable =
		realpath("/proc/self/exe", self) && is_plain_word(self);
	size_t size;
	FILE *out = open_memstream(&agent, &size);

	if (!out)
		exit(cli_error("out of memory"));
	fprintf(out, "%s" AGENT_WORDS, is_usable ? self : "smr");
	encode_variables(out, with_preload);
	fprintf(out, " %s", daemon_command(job));
	if (fclose(out))
		exit(cli_error("out of memory"));
	variable_set(LAUNCH_AGENT, agent);
	free(agent);
}

bool forward_is_overridden(const struct job *job)
{
	return job->mpi.family == MPI_FAMILY_OPEN_MPI && job->mpi.major < 5 &&
	       (job_value_of(job, "orte_launch_agent") ||
		job_value_of(job, "--launch-agent") ||
		job_value_of(job, "-launch-agent"));
}

void forward_variables(const struct job *job, bool with_preload)
{
	bool is_certain = job->evidence == JOB_CERTAIN;

	if (is_certain && job->mpi.family != MPI_FAMILY_OPEN_MPI)
		return;
	if (!is_certain || job->mpi.major < 5)
		wrap_daemon(job, with_preload);
	if (is_certain && job->mpi.major < 5)
		return;
	variable_set_unless_set(FORWARDED_BY_PMIX, "OMPI_*,OPAL_*");
	variable_prepend(FORWARDED_BY_PMIX, "FI_*", ',');
	variable_prepend(FORWARDED_BY_PMIX, SMR_RUN_MARK, ',');
	if (with_preload)
		variable_prepend(FORWARDED_BY_PMIX, "LD_PRELOAD", ',');
}
