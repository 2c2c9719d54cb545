/* SPDX-License-Identifier: BSD-2-Clause */
#include "run/job.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "ask.h"
#include "cli.h"
#include "path.h"

#define SEPARATORS " \t\n;&|()<>`'\"="
#define SCRIPT_BYTES (64 << 10)

/* Each look at a program takes some milliseconds. */
#define PROGRAMS_MAX 8

static void add_word(struct job *job, const char *word, size_t len)
{
	job->words =
		reallocarray(job->words, job->word_count + 1, sizeof(char *));
	if (!job->words ||
	    !(job->words[job->word_count++] = strndup(word, len)))
		exit(cli_error("out of memory"));
}

/* Roughly as a shell would, which is enough to find names and options. */
static void add_words(struct job *job, const char *text)
{
	while (*(text += strspn(text, SEPARATORS))) {
		size_t len = strcspn(text, *text == '#' ? "\n" : SEPARATORS);

		/* The = stays, to tell an assignment from a mere name. */
		len += text[len] == '=';
		if (*text != '#')
			add_word(job, text, len);
		text += len;
	}
}

static void add_script(struct job *job, const char *name)
{
	static char text[SCRIPT_BYTES + 1];
	const char *suffix = strrchr(name, '.');
	bool is_shell = suffix && !strcmp(suffix, ".sh");
	char file[PATH_MAX];
	FILE *stream;

	if (!path_find_program(name, file) &&
	    !(is_shell && path_is_file(name) && path_format(file, "%s", name)))
		return;
	stream = fopen(file, "re");
	if (!stream)
		return;
	text[fread(text, 1, SCRIPT_BYTES, stream)] = '\0';
	fclose(stream);
	if (is_shell || !strncmp(text, "#!", 2))
		add_words(job, text);
}

/* A program's own library decides, as it may not be that of its launcher. */
static bool find_named_mpi(struct job *job, size_t first)
{
	const char *launcher = NULL;
	char file[PATH_MAX];
	int programs = 0;

	for (size_t i = first; i < job->word_count; i++) {
		const char *word = job->words[i];

		if (!path_find_program(word, file))
			continue;
		if (mpi_is_launcher_name(word))
			launcher = launcher ? launcher : word;
		else if ((!first || strchr(word, '/')) &&
			 programs++ < PROGRAMS_MAX &&
			 mpi_of_program(file, &job->mpi))
			return true;
	}
	return launcher && mpi_of_launcher(launcher, &job->mpi);
}

/* Python finds its MPI only as it runs, most likely in its own prefix. */
static bool find_mpi_beside(const char *program, struct mpi *mpi)
{
	char file[PATH_MAX], bindir[PATH_MAX];

	return path_find_program(program, file) && path_parent(file, bindir) &&
	       path_format(file, "%s/mpiexec", bindir) &&
	       mpi_of_launcher(file, mpi);
}

static void guess_mpi(struct job *job)
{
	job->evidence = JOB_GUESSED;
	for (size_t i = 0; i < job->word_count; i++) {
		const char *name = basename(job->words[i]);
		bool is_python = !strncmp(name, "python", strlen("python"));

		if (is_python || !strcmp(name, "srun"))
			job->evidence = JOB_LIKELY;
		if (is_python && find_mpi_beside(job->words[i], &job->mpi))
			return;
	}
	mpi_of_launcher("mpiexec", &job->mpi);
}

static bool starts_libfabric_program(const struct job *job)
{
	char file[PATH_MAX], library[PATH_MAX];
	int programs = 0;

	for (size_t i = 0; i < job->word_count && programs < PROGRAMS_MAX; i++)
		if (path_find_program(job->words[i], file) && ++programs &&
		    ask_is_dynamic_program(file) &&
		    ask_library(file, "libfabric.so", library))
			return true;
	return false;
}

void job_inspect(char *const *command, struct job *job)
{
	char file[PATH_MAX];
	size_t own_words;

	*job = (struct job){.evidence = JOB_CERTAIN};
	for (; *command; command++) {
		if (path_find_program(*command, file))
			add_word(job, *command, strlen(*command));
		else
			add_words(job, *command);
	}
	if (find_named_mpi(job, 0))
		return;
	own_words = job->word_count;
	for (size_t i = 0; i < own_words; i++)
		if (!mpi_is_launcher_name(job->words[i]))
			add_script(job, job->words[i]);
	job->evidence = JOB_LIKELY;
	if (find_named_mpi(job, own_words))
		return;
	job->evidence = JOB_GUESSED;
	if (!starts_libfabric_program(job))
		guess_mpi(job);
}

static bool takes_name_and_value(const char *option)
{
	const char *name = option + strspn(option, "-");

	return name != option &&
	       (strstr(name, "mca") || !strcmp(name, "genv") ||
		!strcmp(name, "env"));
}

const char *job_value_of(const struct job *job, const char *name)
{
	size_t len = strlen(name);

	for (size_t i = job->word_count; i-- > 1;) {
		const char *word = job->words[i - 1];

		if (strncmp(word, name, len))
			continue;
		if (!strcmp(word + len, "=") ||
		    (!word[len] &&
		     (*name == '-' ||
		      (i > 1 && takes_name_and_value(job->words[i - 2])))))
			return job->words[i];
	}
	return NULL;
}
