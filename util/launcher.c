/* SPDX-License-Identifier: BSD-2-Clause */
#include "launcher.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "path.h"
#include "util/compiler.h"

#define ANSWER_SIZE (256 << 10)
#define ANSWER_TIMEOUT_MS 5000

static bool is_named_like_launcher(const char *program)
{
	static const char *const stems[] = {"mpirun", "mpiexec", "orterun",
					    "oshrun"};
	const char *name = basename(program);

	for (size_t i = 0; i < ARRAY_SIZE(stems); i++) {
		size_t length = strlen(stems[i]);

		if (!strncmp(name, stems[i], length) &&
		    (!name[length] || name[length] == '.'))
			return true;
	}
	return false;
}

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

/* What a program prints, until the next call. Empty if it gives no answer. */
static const char *ask(const char *file, const char *option)
{
	static char answer[ANSWER_SIZE];
	char *argv[] = {(char *) file, (char *) option, NULL};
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

static const char *open_mpi_obstacle(const char *prefix)
{
	char file[PATH_MAX];
	const char *components;

	/* Installed with the component, and far quicker to see than to ask. */
	if (path_format(file, "%s/share/openmpi/help-mtl-ofi.txt", prefix) &&
	    !access(file, F_OK))
		return NULL;
	if (!path_format(file, "%s/bin/ompi_info", prefix))
		return NULL;
	components = ask(file, "--parsable");
	if (!strstr(components, "mca:") || strstr(components, "mca:mtl:ofi:"))
		return NULL;
	return "it has no ofi MTL; use a build configured --with-ofi";
}

static const char *mpich_obstacle(const char *prefix)
{
	char file[PATH_MAX];
	const char *device;

	if (!path_format(file, "%s/bin/mpichversion", prefix))
		return NULL;
	device = strstr(ask(file, NULL), "Device:");
	if (!device || memmem(device, strcspn(device, "\n"), "ofi", 3))
		return NULL;
	return "it has no ofi netmod; use a build configured "
	       "--with-device=ch4:ofi";
}

bool launcher_inspect(const char *program, struct launcher *launcher)
{
	char file[PATH_MAX], bindir[PATH_MAX];
	const char *version;

	if (!is_named_like_launcher(program) ||
	    !path_find_program(program, file) || !path_parent(file, bindir) ||
	    !path_parent(bindir, launcher->prefix))
		return false;

	launcher->obstacle = NULL;
	version = ask(file, "--version");
	if (strstr(version, "Open MPI") || strstr(version, "OpenRTE")) {
		launcher->mpi = LAUNCHER_OPEN_MPI;
		launcher->mpi_name = "Open MPI";
		launcher->obstacle = open_mpi_obstacle(launcher->prefix);
	} else if (strstr(version, "Intel(R) MPI")) {
		launcher->mpi = LAUNCHER_INTEL_MPI;
		launcher->mpi_name = "Intel MPI";
	} else if (strstr(version, "HYDRA")) {
		launcher->mpi = LAUNCHER_MPICH;
		launcher->mpi_name = "MPICH";
		launcher->obstacle = mpich_obstacle(launcher->prefix);
	} else {
		return false;
	}
	return true;
}
