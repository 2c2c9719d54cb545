/* SPDX-License-Identifier: BSD-2-Clause */
#include "shm/setup/writer_wait.h"

#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "shm/wire/access.h"

#define PAUSE_US 50
#define LONG_PAUSE_US 2000

/* A running peer has ended its write by then. */
#define SUSPICION SMR_MSEC
#define WARN_AFTER (2 * SMR_SEC)

/* A /proc of another PID namespace would show some other process. */
static bool proc_has_our_pids(void)
{
	char self[16] = "";

	return readlink("/proc/self", self, sizeof(self) - 1) > 0 &&
	       strtol(self, NULL, 10) == getpid();
}

/* The state follows the thread's name, which may itself hold brackets. */
static bool thread_is_stopped(pid_t pid, const char *tid)
{
	char path[64], stat[64] = "";
	const char *name_end;
	FILE *file;

	snprintf(path, sizeof(path), "/proc/%d/task/%.16s/stat", pid, tid);
	file = fopen(path, "rce");
	if (!file)
		return false;
	stat[fread(stat, 1, sizeof(stat) - 1, file)] = '\0';
	fclose(file);
	name_end = strrchr(stat, ')');
	return name_end && name_end[1] && name_end[2] &&
	       strchr("TtZ", name_end[2]);
}

static bool process_is_stopped(pid_t pid)
{
	const struct dirent *thread;
	bool stopped = false;
	char path[32];
	DIR *threads;

	snprintf(path, sizeof(path), "/proc/%d/task", pid);
	threads = pid && proc_has_our_pids() ? opendir(path) : NULL;
	if (!threads)
		return false;
	while ((thread = readdir(threads)) &&
	       (thread->d_name[0] == '.' ||
		(stopped = thread_is_stopped(pid, thread->d_name))))
		;
	closedir(threads);
	return stopped;
}

static uint64_t waited(const struct smr_writer_wait *wait)
{
	return wait->since ? smr_now() - wait->since : 0;
}

bool smr_writer_is_active(struct smr_writer_wait *wait,
			  const struct smr_link *link, bool by_cma)
{
	if (smr_link_is_quiet(link))
		return false;
	if (!wait->since)
		wait->since = smr_now();
	if (by_cma && waited(wait) >= SUSPICION) {
		smr_access_veto(link->in);
		if (process_is_stopped(link->pid))
			return false;
	}
	wait->peer = smr_link_label(link);
	wait->pid = link->pid;
	return true;
}

void smr_writer_pause(struct smr_writer_wait *wait)
{
	if (!wait->has_warned && waited(wait) >= WARN_AFTER) {
		wait->has_warned = true;
		smr_tell_user("a close waits for %s, PID %d, which has halted "
			      "in a write to this process's memory; let that "
			      "process continue, or kill it",
			      wait->peer.text, wait->pid);
	}
	smr_sleep_us(waited(wait) < 10 * SUSPICION ? PAUSE_US : LONG_PAUSE_US);
}
