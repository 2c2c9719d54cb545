/* SPDX-License-Identifier: BSD-2-Clause */
#include "ask.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/wait.h>
#include <unistd.h>

#include "path.h"
#include "util/compiler.h"

#define ANSWER_SIZE (256 << 10)
#define ANSWER_TIMEOUT_MS 5000

/* The program must not eat input that is meant for the job. */
static bool spawn_into(pid_t *pid, char *const *argv, int output)
{
	posix_spawn_file_actions_t actions;
	int ret;

	if (posix_spawn_file_actions_init(&actions))
		return false;
	posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
	posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO,
					 STDERR_FILENO);
	posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null",
					 O_RDONLY, 0);
	ret = posix_spawn(pid, argv[0], &actions, NULL, argv, environ);
	posix_spawn_file_actions_destroy(&actions);
	return !ret;
}

const char *ask(char *const *argv)
{
	static char answer[ANSWER_SIZE];
	struct pollfd input = {.events = POLLIN};
	ssize_t got = 1;
	size_t used = 0;
	int ends[2];
	bool started;
	pid_t pid;

	if (pipe2(ends, O_CLOEXEC))
		return "";
	started = spawn_into(&pid, argv, ends[1]);
	close(ends[1]);
	input.fd = ends[0];
	while (got > 0 && poll(&input, 1, ANSWER_TIMEOUT_MS) > 0) {
		got = read(input.fd, answer + used, ANSWER_SIZE - 1 - used);
		used += (size_t) MAX(got, 0);
	}
	close(input.fd);
	if (started) {
		if (got || used == ANSWER_SIZE - 1)
			kill(pid, SIGKILL);
		waitpid(pid, NULL, 0);
	}
	answer[got ? 0 : used] = '\0';
	return answer;
}

bool ask_is_dynamic_program(const char *file)
{
	int fd = open(file, O_RDONLY | O_CLOEXEC);
	ElfW(Phdr) segment = {.p_type = PT_NULL};
	ElfW(Ehdr) header;

	if (fd < 0)
		return false;
	if (read(fd, &header, sizeof(header)) != sizeof(header) ||
	    memcmp(header.e_ident, ELFMAG, SELFMAG) ||
	    header.e_phentsize != sizeof(segment))
		header.e_phnum = 0;
	for (size_t i = 0; i < header.e_phnum && segment.p_type != PT_INTERP;
	     i++)
		if (pread(fd, &segment, sizeof(segment),
			  (off_t) (header.e_phoff + i * sizeof(segment))) < 0)
			break;
	close(fd);
	return segment.p_type == PT_INTERP;
}

/* The loader lists each library as "\tNAME => PATH (ADDRESS)". */
bool ask_library(const char *file, const char *stem, char library[PATH_MAX])
{
	char real[PATH_MAX], start[NAME_MAX];
	const char *line, *path, *end;
	Dl_info loader;

	if (!dladdr((void *) getauxval(AT_BASE), &loader) ||
	    !realpath(file, real))
		return false;
	snprintf(start, sizeof(start), "\t%s", stem);
	line = strstr(ask((char *[]){(char *) loader.dli_fname, "--list", real,
				     NULL}),
		      start);
	path = line ? strstr(line, " => ") : NULL;
	end = path ? strstr(path, " (0x") : NULL;
	return end && end < strchrnul(line, '\n') &&
	       path_format(library, "%.*s", (int) (end - path) - 4, path + 4);
}
