/* SPDX-License-Identifier: BSD-2-Clause */
#include "child.h"

#include <errno.h>
#include <glob.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "endpoint.h"

pid_t ft_spawn(void (*body)(long arg), long arg)
{
	pid_t pid = fork();

	if (pid < 0)
		ft_fail("cannot fork: %s", strerror(errno));
	if (pid)
		return pid;
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	/* Lets relatives use CMA on the child where Yama restricts it. */
	prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
	ft_drive_none();
	body(arg);
	_exit(0);
}

void ft_child_judge(int status, int signal)
{
	if (WIFSIGNALED(status) && WTERMSIG(status) != signal)
		ft_fail("a child ended with: %s", strsignal(WTERMSIG(status)));
	if (WIFEXITED(status) && (WEXITSTATUS(status) || signal))
		ft_fail("a child exited with %d", WEXITSTATUS(status));
}

static int await_change(pid_t pid, int options)
{
	int status;

	while (waitpid(pid, &status, options) != pid)
		if (errno != EINTR)
			ft_fail("cannot wait for a child: %s", strerror(errno));
	return status;
}

void ft_child_reap(pid_t pid, int signal)
{
	ft_child_judge(await_change(pid, 0), signal);
}

void ft_child_slay(pid_t pid)
{
	kill(pid, SIGKILL);
	ft_child_reap(pid, SIGKILL);
}

void ft_child_freeze(pid_t pid)
{
	int status;

	kill(pid, SIGSTOP);
	status = await_change(pid, WUNTRACED);
	if (!WIFSTOPPED(status))
		ft_child_judge(status, SIGSTOP);
}

void *ft_share(size_t size)
{
	void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE,
			    MAP_SHARED | MAP_ANONYMOUS, -1, 0);

	if (memory == MAP_FAILED)
		ft_fail("cannot map %zu bytes: %s", size, strerror(errno));
	return memory;
}

int ft_count_mappings(const char *text)
{
	FILE *maps = fopen("/proc/self/maps", "re");
	char line[512];
	int count = 0;

	if (!maps)
		ft_fail("cannot list mappings: %s", strerror(errno));
	while (fgets(line, sizeof(line), maps))
		count += strstr(line, text) != NULL;
	fclose(maps);
	return count;
}

double ft_queued_ms(void)
{
	double ns = 0;
	char line[128];
	glob_t threads;

	if (glob("/proc/self/task/*/schedstat", 0, NULL, &threads))
		return 0;
	for (size_t i = 0; i < threads.gl_pathc; i++) {
		FILE *file = fopen(threads.gl_pathv[i], "re");

		if (!file)
			continue;
		if (fgets(line, sizeof(line), file))
			ns += strtod(line + strcspn(line, " "), NULL);
		fclose(file);
	}
	globfree(&threads);
	return ns / 1e6;
}

long ft_setting(const char *name, long fallback)
{
	const char *text = getenv(name);
	char *end;
	long value;

	if (!text || !*text)
		return fallback;
	value = strtol(text, &end, 0);
	if (*end || value < 0)
		ft_fail("%s must be a whole number, or unset", name);
	return value;
}
