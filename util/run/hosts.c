/* SPDX-License-Identifier: BSD-2-Clause */
/* Reads the lists of hosts that launchers and batch systems have. */
#include "run/hosts.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "path.h"
#include "util/compiler.h"

static bool starts_with_word(const char *text, const char *word)
{
	size_t length = strlen(word);

	return !strncasecmp(text, word, length) &&
	       strchr(".:, \t\r\n", text[length]);
}

/* The name may be followed by a domain, a count of ranks or another name. */
static bool is_this_host(const char *name)
{
	char own[HOST_NAME_MAX + 1] = "";

	gethostname(own, HOST_NAME_MAX);
	own[strcspn(own, ".")] = '\0';
	return starts_with_word(name, own) ||
	       starts_with_word(name, "localhost") ||
	       starts_with_word(name, "127");
}

static bool list_has_other(const char *list)
{
	for (; list; list = strchr(list, ',')) {
		list += *list == ',';
		if (*list && !is_this_host(list))
			return true;
	}
	return false;
}

/* Every format has one host a line, with its name first. */
static bool file_has_other(const char *file)
{
	/* What is read from a pipe here would be lost to the launcher. */
	FILE *stream = file && path_is_file(file) ? fopen(file, "re") : NULL;
	bool found = false;
	char *line = NULL;
	size_t size;

	if (!stream)
		return false;
	while (!found && getline(&line, &size, stream) > 0) {
		const char *name = line + strspn(line, " \t\r\n");

		found = *name && *name != '#' && !is_this_host(name);
	}
	free(line);
	fclose(stream);
	return found;
}

static bool is_several(const char *count)
{
	return count && strtol(count, NULL, 10) > 1;
}

/* The value of an option is the next word, also after "--option=". */
static bool option_names_other(const char *option, const char *value,
			       bool is_srun)
{
	const char *name = option + strspn(option, "-");
	char plain[32];

	if (name == option)
		return false;
	snprintf(plain, sizeof(plain), " %.*s ", (int) strcspn(name, "="),
		 name);
	if (is_srun)
		return strstr(" N nodes ", plain) ?
			       is_several(value) :
			       *name == 'N' && is_several(name + 1);
	if (strstr(" H host hosts ", plain))
		return list_has_other(value);
	return strstr(" f hostfile machinefile machine default-hostfile ",
		      plain) &&
	       file_has_other(value);
}

/* A launcher's options end at the program, whose own may look the same. */
static bool is_job_program(const struct job *job, size_t index)
{
	const char *word = job->words[index];
	char file[PATH_MAX];

	return path_find_program(word, file) &&
	       (*job->words[index - 1] != '-' || strchr(word, '/'));
}

static bool command_names_other(const struct job *job)
{
	bool in_options = false, is_srun = false;

	for (size_t i = 0; i + 1 < job->word_count; i++) {
		const char *word = job->words[i];

		if (mpi_is_launcher_name(word) ||
		    !strcmp(basename(word), "srun")) {
			in_options = true;
			is_srun = !mpi_is_launcher_name(word);
		} else if (in_options && is_job_program(job, i)) {
			in_options = false;
		} else if (in_options) {
			if (option_names_other(word, job->words[i + 1],
					       is_srun))
				return true;
		} else {
			/* The options of a further program follow a colon. */
			in_options = i && !strcmp(word, ":");
		}
	}
	return false;
}

bool hosts_include_others(const struct job *job)
{
	static const char *const files[] = {
		"PBS_NODEFILE",
		"PE_HOSTFILE",
		"LSB_DJOB_HOSTFILE",
		"HYDRA_HOST_FILE",
		"I_MPI_HYDRA_HOST_FILE",
		"OMPI_MCA_orte_default_hostfile",
		"PRTE_MCA_prte_default_hostfile",
	};

	for (size_t i = 0; i < ARRAY_SIZE(files); i++)
		if (file_has_other(getenv(files[i])))
			return true;
	return is_several(getenv("SLURM_JOB_NUM_NODES")) ||
	       command_names_other(job);
}
