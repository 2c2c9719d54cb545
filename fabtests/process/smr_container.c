/* SPDX-License-Identifier: BSD-2-Clause */
/* Namespaces, a useless /dev/shm, FI_SMR_DIR, and sandboxes that refuse CMA. */
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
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

#include "harness/harness.h"
#include "harness/observe.h"
#include "harness/sandbox.h"

#define CAPS (FI_TAGGED | FI_RMA | FI_DIRECTED_RECV)
#define CONTAINER (CLONE_NEWPID | CLONE_NEWIPC | CLONE_NEWNS | CLONE_NEWUTS)
#define HUGE_LEN ((size_t) 3 << 20)
#define KEY 7

static fi_addr_t next_rank(void)
{
	return (ft_rank + 1) % ft_ranks;
}

static void pass_on(struct ft_ep *ep, fi_addr_t to, fi_addr_t from, size_t len)
{
	void *buf = ft_payload(len, len + ft_rank);

	ft_send(ep, buf, len, to, .tag = len + ft_rank);
	ft_recv_checked(ep, from, len, len + from);
	ft_await(&ep->tx, buf);
	ft_free(buf);
}

static void access_next(struct ft_ep *ep, size_t len)
{
	void *window = ft_alloc(len), *buf = ft_payload(len, next_rank());
	struct fid_mr *mr;

	FT_OK(fi_mr_reg(ep->domain, window, len, FT_REMOTE, 0, KEY, 0, &mr,
			NULL));
	ft_barrier();
	ft_write(ep, buf, len, next_rank(), FI_DELIVERY_COMPLETE, .key = KEY);
	ft_await(&ep->tx, buf);
	ft_blank(buf, len);
	ft_read(ep, buf, len, next_rank(), .key = KEY);
	ft_await(&ep->tx, buf);
	ft_verify(buf, len, next_rank());
	ft_barrier();
	ft_verify(window, len, ft_rank);
	FT_OK(fi_close(&mr->fid));
	ft_free(window);
	ft_free(buf);
}

/* Collective: messages of every size, to a peer and to self, and RMA. */
static void use_everything(struct ft_ep *ep)
{
	fi_addr_t previous = (ft_rank + ft_ranks - 1) % ft_ranks;

	FT_EACH_SIZE(len) {
		pass_on(ep, next_rank(), previous, len);
		pass_on(ep, ft_rank, ft_rank, len);
	}
	pass_on(ep, next_rank(), previous, HUGE_LEN);
	access_next(ep, FT_LONG);
}

static void confine(int namespaces)
{
	ft_drop_root();
	ft_isolate(0, namespaces);
}

static void dev_shm_tiny(void)
{
	confine(CLONE_NEWNS);
	ft_mount_tmpfs("/dev/shm", 0, "size=4k");
	use_everything(ft_meet(ft_join(.caps = CAPS)));
	FT_EQ(ft_empty_dir("/dev/shm"), 0);
}

static void dev_shm_read_only(void)
{
	confine(CLONE_NEWNS);
	ft_mount_tmpfs("/dev/shm", MS_RDONLY, "size=1m");
	use_everything(ft_join(.caps = CAPS));
}

static void dev_shm_absent(void)
{
	confine(CLONE_NEWNS);
	ft_mount_tmpfs("/dev", MS_RDONLY, "size=4k");
	FT_CHECK(access("/dev/shm", F_OK) < 0);
	use_everything(ft_join(.caps = CAPS));
}

/* The file system fills up after fi_enable, and is emptied after contact. */
static void dev_shm_full(void)
{
	struct ft_ep *ep;
	int fd;

	confine(CLONE_NEWNS);
	ft_mount_tmpfs("/dev/shm", 0, "size=1m");
	ep = ft_join(.caps = CAPS);
	fd = open("/dev/shm/filler", O_CREAT | O_WRONLY, 0600);
	while (write(fd, ep, sizeof(*ep)) > 0)
		;
	FT_EQ(errno, ENOSPC);
	close(fd);
	use_everything(ep);
	FT_EQ(ft_empty_dir("/dev/shm"), 1);
	use_everything(ep);
}

static void no_proc_or_sys(void)
{
	if (FT_SANITIZED)
		ft_skip("a sanitizer needs /proc");
	confine(CLONE_NEWNS);
	if (ft_rank) {
		ft_mount_tmpfs("/proc", MS_RDONLY, "size=4k");
		ft_mount_tmpfs("/sys", MS_RDONLY, "size=4k");
	}
	use_everything(ft_join(.caps = CAPS));
}

/* Ranks 1 and 2 are both PID 1; rank 0 sees them, but they do not see it. */
static void pid_namespaces(void)
{
	ft_drop_root();
	if (ft_rank) {
		ft_isolate(0, CONTAINER);
		FT_EQ(getpid(), 1);
	}
	ft_keep_warnings();
	use_everything(ft_join(.caps = CAPS));
	FT_CHECK(ft_warnings("") <= 1);
}

/* One kernel user under three uids, with chosen names. */
static void user_namespaces(void)
{
	char name[FT_NAME_SIZE];

	ft_drop_root();
	if (ft_rank)
		ft_isolate(ft_rank == 1 ? 0 : 1000, 0);
	ft_name(name, (char[]){(char) ('a' + ft_rank), 0});
	ft_keep_warnings();
	use_everything(ft_join(.caps = CAPS, .name = name));
	FT_CHECK(ft_warnings("") <= 1);
}

static pid_t fork_with_pid(pid_t pid)
{
	char text[16];

	snprintf(text, sizeof(text), "%d", pid - 1);
	ft_write_file("/proc/sys/kernel/ns_last_pid", text);
	return fork();
}

/* A payload is still with its sender when another process takes that PID. */
static void pid_reused(void)
{
	const pid_t pid = 100;
	void *buf = ft_payload(FT_LONG, 1), *into = ft_alloc(FT_LONG);
	struct ft_ep *ep;

	confine(CLONE_NEWPID);
	ep = ft_open(0);
	if (!fork_with_pid(pid)) {
		struct ft_ep *own;

		ft_drive(ep, false);
		own = ft_open(0);
		ft_insert(own, ep->name);
		ft_send(own, buf, FT_LONG, 0, FI_MATCH_COMPLETE, .tag = 1);
		ft_send_checked(own, 0, FT_LONG, 2);
		pause();
	}
	ft_recv_checked(ep, FI_ADDR_UNSPEC, FT_LONG, 2);
	ft_recv(ep, NULL, 0, FI_ADDR_UNSPEC, FI_PEEK | FI_CLAIM,
		.context = into, .tag = 1);
	ft_await(&ep->rx, into);
	FT_OK(kill(pid, SIGKILL));
	FT_EQ(waitpid(pid, NULL, 0), pid);
	ft_fill(buf, FT_LONG, 2);
	if (!fork_with_pid(pid))
		pause();
	FT_OK(kill(pid, 0));
	ft_recv(ep, into, FT_LONG, FI_ADDR_UNSPEC, FI_CLAIM, .tag = 1);
	ft_await_error(&ep->rx, into, FI_ECONNRESET);
	ft_verify_blank(into, FT_LONG);
}

static const char *use_shared_dir(void)
{
	const char *dir;

	ft_drop_root();
	dir = ft_shared_dir();
	setenv("FI_SMR_DIR", dir, 1);
	return dir;
}

/* Fails unless the endpoints have taken their files with them. */
static void leave_shared_dir(void)
{
	ft_barrier();
	ft_close_all();
	ft_remove_shared_dir();
}

/* Rank 0 may have another /proc, so rank 1 watches itself. */
static void *tell_when_asleep(void *unused)
{
	ft_await_asleep(ft_rank);
	ft_tell(0, NULL, 0);
	return NULL;
}

/* Rank 0 sends once rank 1 has blocked. */
static void wake_sleeper(struct ft_ep *ep)
{
	struct fi_cq_tagged_entry entry;
	pthread_t watcher;

	if (ft_rank == 1)
		ft_recv(ep, &entry, 0, 0);
	ft_barrier();
	if (ft_rank == 1) {
		FT_OK(pthread_create(&watcher, NULL, tell_when_asleep, NULL));
		FT_RETURNS(fi_cq_sread(ep->rx.fid, &entry, 1, NULL, -1), 1);
		FT_OK(pthread_join(watcher, NULL));
	}
	if (ft_rank == 0) {
		ft_hear_idle(1, NULL, 0);
		ft_send_checked(ep, 1, 0, 0);
	}
	ft_barrier_idle();
}

/* The container sees the directory under another path. */
static void shared_directory(void)
{
	const char *dir = use_shared_dir();
	struct ft_ep *ep;

	if (ft_rank) {
		ft_isolate(0, CONTAINER | CLONE_NEWNET);
		if (mount(dir, "/dev/shm", NULL, MS_BIND, NULL))
			ft_skip("cannot make a bind mount here");
		setenv("FI_SMR_DIR", "/dev/shm", 1);
	}
	ep = ft_join(.caps = CAPS, .wait = FI_WAIT_UNSPEC);
	use_everything(ep);
	wake_sleeper(ep);
	leave_shared_dir();
}

/* As LXC and systemd-nspawn do. Rank 0 stays outside. */
static void own_boot_id(void)
{
	const char *id = "/proc/sys/kernel/random/boot_id";
	char text[40];

	ft_drop_root();
	if (ft_rank) {
		ft_isolate(0, CLONE_NEWNS);
		ft_mount_tmpfs("/proc/sys/kernel/random", 0, "size=4k");
		snprintf(text, sizeof(text), "%036d\n", ft_rank);
		close(creat(id, 0600));
		ft_write_file(id, text);
	}
	use_everything(ft_join(.caps = CAPS));
}

static void nothing_shared(void)
{
	struct ft_ep *ep;

	confine(CLONE_NEWNET);
	ft_keep_warnings();
	ep = ft_join(0);
	FT_RETURNS(FT_RETRY(fi_tinject(ep->fid, NULL, 0, !ft_rank, 0)),
		   -FI_EHOSTUNREACH);
	FT_EQ(ft_warnings("FI_SMR_DIR"), 1);
}

/* As systemd does at logout. Ranks 0 and 1 have met by then; rank 2 has not. */
static void sockets_deleted(void)
{
	const char *dir = use_shared_dir();
	struct ft_ep *ep = ft_join(.caps = CAPS, .wait = FI_WAIT_UNSPEC);
	ssize_t ret;

	for (int time = 0; time < 2; time++) {
		wake_sleeper(ep);
		if (!ft_rank)
			FT_CHECK(ft_empty_dir(dir) > 0);
		wake_sleeper(ep);
	}
	while ((ret = FT_RETRY(fi_tinject(ep->fid, NULL, 0, next_rank(), 1))))
		FT_RETURNS(ret, -FI_EHOSTUNREACH);
	ft_recv_checked(ep, FI_ADDR_UNSPEC, 0, 1);
	use_everything(ep);
	leave_shared_dir();
}

/* With no directory to put the files back in, those who have met go on. */
static void directory_deleted(void)
{
	const char *dir = use_shared_dir();
	struct ft_ep *ep = ft_meet(ft_join(.wait = FI_WAIT_UNSPEC));

	while (!ft_rank && rmdir(dir))
		ft_empty_dir(dir);
	wake_sleeper(ep);
	pass_on(ep, !ft_rank, !ft_rank, FT_LONG);
}

static void stale_files_swept(void)
{
	char name[FT_NAME_SIZE];
	struct ft_ep *ep;

	use_shared_dir();
	ft_name(name, "server");
	if (ft_rank)
		ft_open(.name = ft_rank == 1 ? name : NULL);
	ft_barrier_idle();
	if (ft_rank)
		pause();
	ep = ft_open(.name = NULL, .disabled = true);
	FT_RETURNS(fi_setname(&ep->fid->fid, name, sizeof(name)),
		   -FI_EADDRINUSE);
	ft_kill(1);
	ft_kill(2);
	FT_OK(fi_setname(&ep->fid->fid, name, sizeof(name)));
	FT_OK(fi_enable(ep->fid));
	leave_shared_dir();
}

static void private_directories(void)
{
	char name[FT_NAME_SIZE];
	struct ft_ep *ep;

	confine(CLONE_NEWNS);
	ft_mount_tmpfs("/dev/shm", 0, "mode=700");
	setenv("FI_SMR_DIR", "/dev/shm", 1);
	ft_name(name, "same");
	ep = ft_open(.name = name);
	ft_barrier();
	ft_send_checked(ep, ft_insert(ep, name), 8, ft_rank);
	ft_recv_checked(ep, FI_ADDR_UNSPEC, 8, ft_rank);
}

static void bad_directory(void)
{
	ft_drop_root();
	ft_keep_warnings();
	FT_CHECK(fi_enable(ft_open(.disabled = true)->fid) < 0);
	FT_EQ(ft_warnings("FI_SMR_DIR"), 1);
}

static void cma_refused(void)
{
	ft_drop_root();
	ft_refuse_cma((int) ft_arg);
	ft_keep_warnings();
	use_everything(ft_join(.caps = CAPS));
	FT_EQ(ft_warnings("CMA"), 1);
	FT_EQ(ft_warnings(""), 1);
}

enum refusal {
	BY_SECCOMP,
	WRITES_ONLY,
	ONE_SIDE,
	NOT_DUMPABLE,
};

static void refuse_cma(enum refusal how)
{
	if (how == NOT_DUMPABLE)
		FT_OK(prctl(PR_SET_DUMPABLE, 0));
	else if (how == WRITES_ONLY)
		ft_refuse_call(SYS_process_vm_writev, EPERM);
	else if (how == BY_SECCOMP || ft_rank)
		ft_refuse_cma(EPERM);
}

/* The refusal comes when the first bytes of a long payload have landed. */
static void cma_refused_mid_run(void)
{
	char *out = ft_payload(HUGE_LEN, 1), *in = ft_alloc(HUGE_LEN);
	struct ft_ep *ep;

	ft_drop_root();
	ft_require_cma();
	ft_keep_warnings();
	ep = ft_join(.caps = CAPS);
	use_everything(ep);
	FT_EQ(ft_warnings(""), 0);
	ft_recv(ep, in, HUGE_LEN, !ft_rank);
	ft_send(ep, out, HUGE_LEN, !ft_rank);
	while (memcmp(in, out, 8) != 0)
		ft_progress();
	refuse_cma(ft_arg);
	ft_await(&ep->rx, in);
	ft_await(&ep->tx, out);
	ft_verify(in, HUGE_LEN, 1);
	use_everything(ep);
	FT_EQ(ft_warnings(""), ft_arg != ONE_SIDE || ft_rank);
	/* LeakSanitizer attaches to the process. */
	ft_barrier();
	FT_OK(prctl(PR_SET_DUMPABLE, 1));
}

/* Older container runtimes allow none of these. */
static void strict_sandbox(void)
{
	struct ft_ep *ep;

	ft_drop_root();
	if (ft_rank) {
		ft_refuse_cma(EPERM);
		ft_refuse_call(SYS_membarrier, EPERM);
		ft_refuse_call(SYS_mbind, EPERM);
		ft_refuse_call(SYS_getrandom, ENOSYS);
		ft_refuse_call(SYS_fallocate, EOPNOTSUPP);
	}
	ep = ft_join(.caps = CAPS, .wait = FI_WAIT_UNSPEC);
	use_everything(ep);
	wake_sleeper(ep);
}

static const struct ft_variant wanting_cma[] = {
	{"default", ""},
	{"cma", "FI_SMR_METHOD=cma"},
	{"cma-split", "FI_SMR_METHOD=cma-split"},
	{0},
};

#define TEN "/123456789"

static const struct ft_variant bad_directories[] = {
	{"absent", "FI_SMR_DIR=/proc/none"},
	{"not-writable", "FI_SMR_DIR=/proc"},
	{"too-long", "FI_SMR_DIR=" TEN TEN TEN TEN TEN TEN TEN TEN TEN TEN},
	{0},
};

static const struct ft_case cases[] = {
	{FT_CASE(dev_shm_tiny), ft_cma_on_off, .ranks = 8},
	{FT_CASE(dev_shm_read_only)},
	{FT_CASE(dev_shm_absent)},
	{FT_CASE(dev_shm_full), ft_cma_on_off},
	{FT_CASE(no_proc_or_sys)},
	{FT_CASE(pid_namespaces), wanting_cma, .ranks = 3},
	{FT_CASE(user_namespaces), wanting_cma, .ranks = 3},
	{FT_CASE(pid_reused), .env = "FI_SMR_METHOD=cma", .ranks = 1},
	{FT_CASE(shared_directory)},
	{FT_CASE(own_boot_id), .ranks = 3},
	{FT_CASE(nothing_shared)},
	{FT_CASE(sockets_deleted), .ranks = 3},
	{FT_CASE(directory_deleted)},
	{FT_CASE(stale_files_swept), .ranks = 3},
	{FT_CASE(private_directories)},
	{FT_CASE(bad_directory), bad_directories, .ranks = 1},
	{"cma_eperm", cma_refused, wanting_cma, .ranks = 3, .arg = EPERM},
	{"cma_enosys", cma_refused, wanting_cma, .arg = ENOSYS},
	{"cma_lost", cma_refused_mid_run, wanting_cma, .arg = BY_SECCOMP},
	{"cma_writes_lost", cma_refused_mid_run, wanting_cma,
	 .arg = WRITES_ONLY},
	{"cma_lost_by_one", cma_refused_mid_run, wanting_cma, .arg = ONE_SIDE},
	{"cma_not_dumpable", cma_refused_mid_run, wanting_cma,
	 .arg = NOT_DUMPABLE},
	{FT_CASE(strict_sandbox)},
};

FT_MAIN(cases)
