/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * smr top, run against endpoints in a directory of our own, and smr doctor in
 * a sandbox. tests/command has the cases that need neither.
 */
#include <errno.h>
#include <fcntl.h>
#include <pty.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#include "harness/child.h"
#include "harness/harness.h"
#include "harness/sandbox.h"

/* Only an endpoint that is not meant to answer lets the short wait pass. */
#define PATIENT "--wait 20000 "
#define HASTY "--wait 50 "

#define top(arguments, meanwhile) \
	run("./smr top --once --interval 1 " arguments, meanwhile)
#define SHOWS(text) FT_AT(shows(text))

static char output[1 << 17];

static void enter_private_dir(void)
{
	setenv("FI_SMR_DIR", ft_shared_dir(), 1);
	setenv("OMPI_COMM_WORLD_RANK", ft_rank ? "1" : "0", 1);
}

static void leave_private_dir(void)
{
	ft_barrier_idle();
	ft_close_all();
	ft_remove_shared_dir();
}

/* Calls meanwhile, if there is one, until the command has ended. */
static int run(const char *command, bool (*meanwhile)(void))
{
	size_t used = 0;
	FILE *stream;
	ssize_t got;

	/* NOLINTNEXTLINE(cert-env33-c): the arguments are our own. */
	stream = popen(command, "r");
	FT_CHECK(stream);
	if (meanwhile)
		fcntl(fileno(stream), F_SETFL, O_NONBLOCK);
	while ((got = read(fileno(stream), output + used,
			   sizeof(output) - 1 - used))) {
		if (got > 0)
			used += got;
		else if (meanwhile)
			meanwhile();
	}
	output[used] = '\0';
	return WEXITSTATUS(pclose(stream));
}

static void shows(const char *text)
{
	if (!strstr(output, text))
		ft_fail("no %s in: %.600s", text, output);
}

static void queues(void)
{
	static char buf[64];
	struct ft_ep *ep;

	enter_private_dir();
	ep = ft_join(.caps = FI_TAGGED | FI_DIRECTED_RECV);
	if (ft_rank) {
		ft_send_checked(ep, 0, 24, 0xbeef);
		ft_flush(ep, 0);
	} else {
		ft_await_flush(ep);
		ft_recv(ep, buf, 40, .peer = 1, .tag = 0xabc, .ignore = 0xf000);
		FT_EQ(top(PATIENT "--rank 0", ft_progress), 0);
		SHOWS("tag 0xabc ignoring 0xf000, 40 B, from rank 1");
		SHOWS("tag 0xbeef, 24 B, from rank 1");
		SHOWS("connected rank 1");
		ft_recv(ep, NULL, 0, .peer = 1, .tag = 0xbeef,
			.flags = FI_PEEK | FI_CLAIM);
		FT_EQ(ft_next(&ep->rx).err, 0);
		for (int i = 0; i < 300; i++)
			ft_recv(ep, buf, 1, .peer = FI_ADDR_UNSPEC, .tag = 5);
		FT_EQ(top(PATIENT "$PPID", ft_progress), 0);
		SHOWS("24 B claimed, from rank 1");
		SHOWS("1 B, from any source, 255 times\n    and 45 more");
		FT_EQ(top(PATIENT "--json --queues", ft_progress), 0);
		SHOWS(ep->name);
		SHOWS("\"posted\": 301, \"unexpected\": 1, "
		      "\"unexpected_bytes\": 24");
		SHOWS("\"received\": 2, \"received_bytes\": 24");
		SHOWS("\"receives_omitted\": 45");
		FT_EQ(top(PATIENT "--rank 7", ft_progress), 1);
	}
	ft_barrier();
	leave_private_dir();
}

static struct ft_ep *busy;

static bool send_to_self(void)
{
	static char buf[8];

	ft_recv(busy, buf, sizeof(buf), .peer = FI_ADDR_UNSPEC);
	FT_POST(fi_tinject(busy->fid, buf, sizeof(buf), 0, 0));
	ft_expect(&busy->rx, .context = buf, .len = sizeof(buf));
	return true;
}

static void rates(void)
{
	enter_private_dir();
	busy = ft_join(0);
	/* Two looks may fall between the same two sends. */
	while (!strstr(output, " inline "))
		FT_EQ(top(PATIENT, send_to_self), 0);
	leave_private_dir();
}

static void remote_peer(void)
{
	struct ft_ep *ep;

	setenv("OMPI_COMM_WORLD_RANK", ft_rank ? "1" : "0", 1);
	ep = ft_join(0);
	for (int i = 0; i < 3; i++) {
		if (ft_rank)
			ft_recv_checked(ep, 0, 8, 1);
		else
			ft_send_checked(ep, 1, 8, 1);
	}
	if (!ft_rank) {
		FT_EQ(top(PATIENT "--json --queues", ft_progress), 0);
		SHOWS("\"inline\": 0,");
		SHOWS("\"network\": 3}");
		SHOWS("\"state\": \"connected\", \"sent\": 3,");
		/* The other host's endpoint is not this host's to show. */
		FT_EQ(top(PATIENT "--rank 1", ft_progress), 1);
	}
	ft_barrier();
}

static void not_polling(void)
{
	enter_private_dir();
	ft_meet(ft_join(0));
	/* The service thread may be late too, on a busy machine. */
	while (!ft_rank && !strstr(output, "no-poll"))
		top(HASTY "--json --rank 1", NULL);
	if (!ft_rank) {
		SHOWS("\"peers\": 1, \"dead_peers\": 0, \"posted\": null");
		SHOWS("smr_top");
	}
	leave_private_dir();
}

static void unused(void)
{
	enter_private_dir();
	ft_open(0);
	while (!strstr(output, "unused"))
		top(HASTY, NULL);
	leave_private_dir();
}

/* Nothing else would wake the thread of automatic progress. */
static void sleeping(void)
{
	enter_private_dir();
	ft_drive(ft_open(.progress = FI_PROGRESS_AUTO), false);
	ft_await_asleep(ft_rank);
	FT_EQ(top(PATIENT, NULL), 0);
	SHOWS("polling");
	leave_private_dir();
}

static void open_and_stay(long ready)
{
	ft_open(.name = "fi_smr://other");
	FT_EQ(write((int) ready, "", 1), 1);
	for (;;)
		ft_progress();
}

static void stopped_then_dead(void)
{
	static char buf[8];
	struct ft_ep *ep;
	fi_addr_t other;
	int ends[2];
	pid_t pid;

	enter_private_dir();
	FT_EQ(pipe(ends), 0);
	pid = ft_spawn(open_and_stay, ends[1]);
	FT_EQ(read(ends[0], buf, 1), 1);
	ep = ft_open(.caps = FI_TAGGED | FI_DIRECTED_RECV);
	other = ft_insert(ep, (char[FT_NAME_SIZE]){"fi_smr://other"});
	ft_send_checked(ep, other, 8, 1);
	ft_recv(ep, buf, sizeof(buf), .peer = other);
	ft_freeze(pid);
	snprintf(buf, sizeof(buf), "%d", pid);
	FT_EQ(top(HASTY "--queues", ft_progress), 0);
	SHOWS("no-answer");
	SHOWS("It is stopped");
	SHOWS(buf);

	ft_slay(pid);
	ft_expect(&ep->rx, .context = buf, .err = FI_ECONNRESET);
	FT_EQ(top(PATIENT "--queues", ft_progress), 0);
	SHOWS("dead other");
	ft_close_all();
	ft_empty_dir(getenv("FI_SMR_DIR"));
	leave_private_dir();
}

static int impostor;

static bool answer_nonsense(void)
{
	int fd = accept(impostor, NULL, NULL);
	char greeting[1024];

	if (fd < 0)
		return false;
	FT_CHECK(read(fd, greeting, sizeof(greeting)) > 0);
	memset(greeting, 0xff, sizeof(greeting));
	FT_CHECK(write(fd, greeting, sizeof(greeting)) > 0);
	close(fd);
	return true;
}

static void hostile_text(void)
{
	struct sockaddr_un address = {.sun_family = AF_UNIX};

	enter_private_dir();
	program_invocation_short_name = "a\033[2J\"";
	ft_open(0);
	snprintf(address.sun_path, sizeof(address.sun_path),
		 "%s/smr-e0123456789abcdef\a", getenv("FI_SMR_DIR"));
	FT_EQ(top(PATIENT "--json", ft_progress), 0);
	SHOWS("\"a\\u001b[2J\\\"\"");
	FT_EQ(top(PATIENT, ft_progress), 0);
	SHOWS("a\\x1b[2J\"");
	FT_EQ(top(PATIENT "fi_smr://", ft_progress), 0);
	FT_EQ(top(PATIENT "nobody", ft_progress), 1);
	ft_close_all();

	impostor = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0);
	FT_EQ(bind(impostor, (struct sockaddr *) &address, sizeof(address)), 0);
	FT_EQ(listen(impostor, 1), 0);
	FT_EQ(top(PATIENT, answer_nonsense), 0);
	SHOWS("refused");
	SHOWS("cdef\\x07");
	FT_EQ(unlink(address.sun_path), 0);
	leave_private_dir();
}

static void screen_await(int terminal, const char *text)
{
	size_t used = 0;

	for (*output = '\0'; !strstr(output, text); output[used] = '\0') {
		ssize_t got = read(terminal, output + used,
				   sizeof(output) - 1 - used);

		FT_CHECK(got > 0);
		used += got;
	}
}

static bool echoes(int terminal)
{
	struct termios mode;

	FT_EQ(tcgetattr(terminal, &mode), 0);
	return mode.c_lflag & ECHO;
}

/* The interval is an hour, so only the new size can bring the second frame. */
static void live_view_ends_by(char key, int signal_number)
{
	struct winsize size = {.ws_row = 24, .ws_col = 80};
	int terminal;
	pid_t pid = forkpty(&terminal, NULL, NULL, &size);

	FT_CHECK(pid >= 0);
	if (!pid) {
		/* A shell starts its background jobs with it ignored. */
		signal(SIGINT, SIG_DFL);
		execl("./smr", "smr", "top", "-i3600000", NULL);
		_exit(EXIT_FAILURE);
	}
	screen_await(terminal, "namespace.");
	FT_CHECK(!echoes(terminal));
	size = (struct winsize){.ws_row = 2, .ws_col = 11};
	FT_EQ(ioctl(terminal, TIOCSWINSZ, &size), 0);
	screen_await(terminal, "No endpoint\r\n... smr top");
	FT_EQ(write(terminal, &key, 1), 1);
	ft_reap(pid, signal_number);
	FT_CHECK(echoes(terminal));
	close(terminal);
}

static void live_view(void)
{
	enter_private_dir();
	live_view_ends_by('q', 0);
	live_view_ends_by(CTRL('C'), SIGINT);
	leave_private_dir();
}

static void doctor_under_seccomp(void)
{
	ft_refuse_cma(EPERM);
	FT_EQ(run("PATH= ./smr doctor --json", NULL), 0);
	SHOWS("\"transfer\", \"status\": \"ok\"");
	SHOWS("a seccomp filter refuses CMA");
}

/* Siblings cannot attach to a program that their user may not read. */
static void doctor_under_yama(void)
{
	static const char *const advice[] = {
		"run no setuid program",
		"\"set FI_SMR_ALLOW_PTRACE=1",
		"ptrace_scope is 2",
	};
	char scope[8];

	ft_isolate(FT_USER, CLONE_NEWNS);
	ft_mount_tmpfs("/proc/sys/kernel", 0, "");
	ft_mount_tmpfs("/dev/shm", 0, "");
	FT_EQ(run("install -m 111 smr /dev/shm && cd /proc/sys/kernel && "
		  "mkdir yama && touch yama/ptrace_scope",
		  NULL),
	      0);
	for (size_t i = 0; i < FT_COUNT(advice); i++) {
		snprintf(scope, sizeof(scope), "%zu", i);
		ft_write_file("/proc/sys/kernel/yama/ptrace_scope", scope);
		run("PATH= /dev/shm/smr doctor --json", NULL);
		SHOWS("\"transfer\", \"status\": \"ok\"");
		SHOWS(advice[i]);
	}
}

static void doctor_killed_for_cma(void)
{
	ft_limit(RLIMIT_CORE, 0);
	ft_forbid_flags(SYS_process_vm_readv, 0, 0);
	FT_EQ(run("PATH= ./smr doctor --json", NULL), 1);
	SHOWS("killed it, set FI_SMR_DISABLE_CMA=1");
	FT_EQ(run("FI_SMR_DISABLE_CMA=1 PATH= ./smr doctor", NULL), 0);
}

/* In a network namespace of our own, so that only our endpoint is asked. */
static void abstract_sockets(void)
{
	struct ft_ep *ep;

	ft_isolate(FT_USER, CLONE_NEWNET);
	unsetenv("FI_SMR_DIR");
	ep = ft_open(0);
	FT_EQ(top(PATIENT "--json", ft_progress), 0);
	SHOWS(ep->name);
	SHOWS("polling");
}

static const struct ft_case cases[] = {
	{FT_CASE(queues)},
	{FT_CASE(rates), .ranks = 1},
	{FT_CASE(remote_peer), .hosts = 2},
	{FT_CASE(not_polling)},
	{FT_CASE(unused), .ranks = 1},
	{FT_CASE(sleeping), .ranks = 1},
	{FT_CASE(stopped_then_dead), .ranks = 1},
	{FT_CASE(hostile_text), .ranks = 1},
	{FT_CASE(live_view), .ranks = 1},
	{FT_CASE(abstract_sockets), .ranks = 1},
	{FT_CASE(doctor_under_seccomp), .ranks = 1},
	{FT_CASE(doctor_under_yama), .ranks = 1},
	{FT_CASE(doctor_killed_for_cma), .ranks = 1},
};

FT_MAIN(cases)
