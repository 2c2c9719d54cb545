/* SPDX-License-Identifier: BSD-2-Clause */
#include "sandbox.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <grp.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "board.h"
#include "case.h"

static char shared_dir[64];

static void need(bool done, const char *what)
{
	char reason[256];

	if (done)
		return;
	snprintf(reason, sizeof(reason), "cannot %s here: %s", what,
		 strerror(errno));
	ft_skip(reason);
}

void ft_become(uid_t uid)
{
	need(!setgroups(0, NULL) && !setresgid(uid, uid, uid) &&
		     !setresuid(uid, uid, uid),
	     "change to another user");
	/* A change of user resets both; an exec would restore the first. */
	prctl(PR_SET_DUMPABLE, 1);
	prctl(PR_SET_PDEATHSIG, SIGKILL);
}

void ft_drop_root(void)
{
	if (!geteuid())
		ft_become(FT_USER);
}

void ft_write_file(const char *path, const char *text)
{
	int fd = open(path, O_WRONLY | O_CLOEXEC);
	char what[128];

	snprintf(what, sizeof(what), "write %s", path);
	need(fd >= 0 && write(fd, text, strlen(text)) >= 0, what);
	close(fd);
}

static void map_id(const char *path, unsigned inner, unsigned outer)
{
	char line[64];

	snprintf(line, sizeof(line), "%u %u 1\n", inner, outer);
	ft_write_file(path, line);
}

/* LeakSanitizer would look for PID 1's threads in the outer /proc. */
static void exit_at_once(int status, void *unused)
{
	_exit(status);
}

static void go_on_in_child(void)
{
	pid_t child = fork();
	int status;

	need(child >= 0, "fork");
	if (!child) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		on_exit(exit_at_once, NULL);
		return;
	}
	FT_EQ(waitpid(child, &status, 0), child);
	if (WIFSIGNALED(status))
		ft_fail("PID 1: %s", strsignal(WTERMSIG(status)));
	_exit(WEXITSTATUS(status));
}

void ft_isolate(uid_t uid, int namespaces)
{
	uid_t outer_uid = geteuid();
	gid_t outer_gid = getegid();

	need(!unshare(CLONE_NEWUSER | namespaces), "create namespaces");
	if (uid != FT_UNMAPPED) {
		ft_write_file("/proc/self/setgroups", "deny");
		map_id("/proc/self/uid_map", uid, outer_uid);
		map_id("/proc/self/gid_map", uid, outer_gid);
	}
	if (namespaces & CLONE_NEWNS)
		need(!mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL),
		     "make mounts private");
	if (namespaces & CLONE_NEWPID)
		go_on_in_child();
}

void ft_mount_tmpfs(const char *path, unsigned long flags, const char *options)
{
	need(!mount("tmpfs", path, "tmpfs", flags, options), "mount a tmpfs");
}

/* Not under TMPDIR, which may be closed to other users or too long. */
static void name_shared_dir(void)
{
	snprintf(shared_dir, sizeof(shared_dir), "/tmp/smr-test-%lx",
		 ft_board->run_id);
}

const char *ft_shared_dir(void)
{
	name_shared_dir();
	if (!ft_rank)
		need(!mkdir(shared_dir, 0) && !chmod(shared_dir, 01777),
		     "make a directory under /tmp");
	ft_side_barrier(FT_IDLE);
	return shared_dir;
}

void ft_remove_shared_dir(void)
{
	ft_side_barrier(FT_IDLE);
	if (!ft_rank && rmdir(shared_dir))
		ft_fail("cannot remove %s: %s", shared_dir, strerror(errno));
}

static int remove_entry(const char *path, const struct stat *status, int type,
			struct FTW *walk)
{
	return remove(path);
}

bool ft_remove_tree(const char *path)
{
	return !nftw(path, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
}

static void name_host_dir(char *dir, size_t size, const char *host)
{
	snprintf(dir, size, "/tmp/smr-hosts-%lx/%s", ft_board->run_id, host);
}

/* Open to all, as the rank may yet change its user. */
static void make_host_dir(char *dir, size_t size, const char *host)
{
	name_host_dir(dir, size, host);
	need((!mkdir(dir, 0700) || errno == EEXIST) && !chmod(dir, 01777),
	     "make a directory under /tmp");
}

#if FT_ADDRESS_SANITIZER
__attribute__((visibility("default"))) const char *
__lsan_default_suppressions(void);

/* libfabric 1.17 leaks an fi_info with each tcp endpoint and connection. */
const char *__lsan_default_suppressions(void)
{
	return getenv("FI_SMR_NETWORK_DOMAIN") ? "leak:libfabric.so" : "";
}
#endif

void ft_enter_host(int host)
{
	char dir[96], number[16];

	snprintf(number, sizeof(number), "%d", host);
	make_host_dir(dir, sizeof(dir), "");
	make_host_dir(dir, sizeof(dir), number);
	setenv("FI_SMR_DIR", dir, 1);
	setenv("FI_SMR_NETWORK", "auto", 0);
	setenv("FI_SMR_NETWORK_DOMAIN", "lo", 0);
}

void ft_sweep_shared_dir(void)
{
	char hosts[96];

	name_host_dir(hosts, sizeof(hosts), "");
	ft_remove_tree(hosts);
	name_shared_dir();
	ft_remove_tree(shared_dir);
}

size_t ft_empty_dir(const char *path)
{
	DIR *dir = opendir(path);
	size_t count = 0;

	if (!dir)
		ft_fail("cannot list %s: %s", path, strerror(errno));
	for (const struct dirent *file; (file = readdir(dir));)
		count += !unlinkat(dirfd(dir), file->d_name, 0);
	closedir(dir);
	return count;
}

static void filter(int call, int arg, uint32_t bits, uint32_t action)
{
	size_t low_half = __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__ ? 4 : 0;
	struct sock_filter steps[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS,
			 offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 4),
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS,
			 offsetof(struct seccomp_data, args) +
				 arg * sizeof(uint64_t) + low_half),
		BPF_STMT(BPF_ALU | BPF_AND | BPF_K, bits),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, bits, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, action),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	struct sock_fprog program = {FT_COUNT(steps), steps};

	need(!prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) &&
		     !syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER,
			      SECCOMP_FILTER_FLAG_TSYNC, &program),
	     "install a seccomp filter");
}

void ft_refuse_call(int call, int err)
{
	filter(call, 0, 0, SECCOMP_RET_ERRNO | err);
}

void ft_refuse_cma(int err)
{
	ft_refuse_call(SYS_process_vm_readv, err);
	ft_refuse_call(SYS_process_vm_writev, err);
}

void ft_forbid_flags(int call, int arg, uint32_t bits)
{
	filter(call, arg, bits, SECCOMP_RET_KILL_PROCESS);
}

rlim_t ft_limit(int resource, rlim_t value)
{
	struct rlimit limit;
	rlim_t before;

	need(!getrlimit(resource, &limit), "read a resource limit");
	before = limit.rlim_cur;
	limit.rlim_cur = value;
	need(!setrlimit(resource, &limit), "set a resource limit");
	return before;
}
