/* SPDX-License-Identifier: BSD-2-Clause */
#include <errno.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#include "bench/team.h"
#include "doctor/finding.h"

#define YAMA_SCOPE "/proc/sys/kernel/yama/ptrace_scope"
#define SLOWER "long messages take two copies: "

/* The kernel fixes the inode of its first PID namespace. */
#define FIRST_PID_NAMESPACE 0xeffffffcu

struct probe {
	pid_t target;
	int own_error; /* no ptrace policy keeps a process from itself */
	int sibling_error;
};

static bool setting_is_on(const char *name)
{
	const char *value = getenv(name);

	return value &&
	       (!strcmp(value, "1") || !strcasecmp(value, "yes") ||
		!strcasecmp(value, "on") || !strcasecmp(value, "true"));
}

static int attach_error(pid_t pid)
{
	/* Children of one parent have it at the same address. */
	static uint64_t word;
	uint64_t copy;
	struct iovec local = {&copy, sizeof(copy)};
	struct iovec remote = {&word, sizeof(word)};

	if (process_vm_readv(pid, &local, 1, &remote, 1, 0) < 0 ||
	    process_vm_writev(pid, &local, 1, &remote, 1, 0) < 0)
		return errno;
	return 0;
}

/* Siblings, as ranks are: Yama would let a parent attach to its child. */
static void probe_run(int rank, void *unused)
{
	struct probe *probe = team_result();

	if (rank && setting_is_on("FI_SMR_ALLOW_PTRACE"))
		prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY, 0, 0, 0);
	if (rank)
		probe->target = getpid();
	team_sleep_until_all();
	if (!rank) {
		probe->own_error = attach_error(getpid());
		probe->sibling_error = attach_error(probe->target);
	}
	team_sleep_until_all();
}

static bool is_filtered(void)
{
	return prctl(PR_GET_SECCOMP, 0, 0, 0, 0) > 0;
}

/* Such a filter would kill a job too, at its first use of CMA. */
static void explain_failure(const char *error)
{
	if (is_filtered())
		finding_report(VERDICT_FAIL,
			       "if a seccomp filter killed it, set "
			       "FI_SMR_DISABLE_CMA=1",
			       "the CMA probe failed: %s", error);
	else
		finding_report(VERDICT_WARN, NULL, "the CMA probe failed: %s",
			       error);
}

static void explain_refusal(const struct probe *probe)
{
	long scope = strtol(finding_read_line(YAMA_SCOPE), NULL, 10);
	const char *error = strerror(probe->sibling_error);

	if (probe->own_error && is_filtered())
		finding_report(VERDICT_WARN,
			       "allow process_vm_readv and process_vm_writev "
			       "in the seccomp profile; for Docker, add "
			       "--cap-add SYS_PTRACE",
			       SLOWER "a seccomp filter refuses CMA (%s)",
			       error);
	else if (probe->own_error)
		finding_report(VERDICT_WARN,
			       "use a kernel with CONFIG_CROSS_MEMORY_ATTACH",
			       SLOWER "the kernel has no CMA (%s)", error);
	else if (scope == 1 && !setting_is_on("FI_SMR_ALLOW_PTRACE"))
		finding_report(VERDICT_WARN, "set FI_SMR_ALLOW_PTRACE=1",
			       SLOWER "Yama's ptrace_scope is 1");
	else if (scope > 1)
		finding_report(VERDICT_WARN,
			       "set the sysctl kernel.yama.ptrace_scope to 1 "
			       "(from 3, by a reboot), and "
			       "FI_SMR_ALLOW_PTRACE=1",
			       SLOWER "Yama's ptrace_scope is %ld", scope);
	else
		finding_report(VERDICT_WARN,
			       "allow ptrace between the job's processes in "
			       "AppArmor or SELinux, and run no setuid program",
			       SLOWER "CMA is refused (%s)", error);
}

static bool is_in_pid_namespace(void)
{
	struct stat status;

	return !stat("/proc/self/ns/pid", &status) &&
	       status.st_ino != FIRST_PID_NAMESPACE;
}

void check_cma(void)
{
	struct probe probe;
	struct team_job job = {.size = 2,
			       .timeout_s = 10,
			       .main = probe_run,
			       .result = &probe,
			       .result_size = sizeof(probe)};

	if (setting_is_on("FI_SMR_DISABLE_CMA"))
		finding_report(VERDICT_WARN, "unset FI_SMR_DISABLE_CMA",
			       SLOWER "CMA is turned off");
	else if (!team_run(&job))
		explain_failure(job.error);
	else if (probe.sibling_error)
		explain_refusal(&probe);
	else
		finding_report(VERDICT_OK, NULL, "cross memory attach works%s",
			       is_in_pid_namespace() ?
				       " within this PID namespace; for ranks "
				       "in several containers, share one, as "
				       "with Docker's --pid" :
				       "");
}
