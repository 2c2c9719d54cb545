/* SPDX-License-Identifier: BSD-2-Clause */
/* smr as a guest in its process: forks and signals stay the application's. */
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <spawn.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <unistd.h>

#include "harness/child.h"
#include "harness/harness.h"
#include "harness/observe.h"
#include "harness/sandbox.h"

#define CAPS (FI_MSG | FI_TAGGED | FI_RMA | FI_DIRECTED_RECV)
#define REOPENINGS 30
#define KEY 1

static struct sigaction before_loading[NSIG];
static volatile sig_atomic_t caught;

static struct ft_ep *join(void)
{
	return ft_join(.caps = CAPS, .wait = FI_WAIT_FD);
}

static void echo_every_size(struct ft_ep *ep, void (*between)(void))
{
	FT_EACH_SIZE(len) {
		char *out = ft_payload(len, len), *in = ft_alloc(len);

		ft_recv(ep, in, len, !ft_rank);
		ft_send(ep, out, len, !ft_rank);
		if (between)
			between();
		ft_await(&ep->rx, in);
		ft_await(&ep->tx, out);
		ft_verify(in, len, len);
		ft_free(out);
		ft_free(in);
	}
}

static void linger(long unused)
{
	for (;;)
		pause();
}

static void child_holds_no_name(void)
{
	char name[FT_NAME_SIZE];
	struct ft_ep *ep;

	ft_name(name, "parent");
	ep = ft_open(.name = name);
	for (int i = 0; i < REOPENINGS; i++) {
		pid_t child = ft_spawn(linger, 0);

		ft_close(ep);
		ep = ft_open(.name = name);
		ft_slay(child);
	}
}

/* With an argument, the parent does not die but becomes another program. */
static void child_hides_no_death(void)
{
	struct ft_ep *ep = ft_meet(join());
	char *buf = ft_alloc(FT_LONG);
	struct ft_ep *heir;

	if (ft_rank) {
		ft_allow_death(ft_rank);
		if (!fork())
			linger(0);
		ft_barrier_idle();
		if (ft_arg)
			execlp("sleep", "sleep", "600", NULL);
		raise(SIGKILL);
	}
	ft_recv(ep, buf, 1, 1, .context = ep);
	ft_send(ep, buf, FT_LONG, 1);
	ft_barrier_idle();
	ft_await_error(&ep->rx, ep, FI_ECONNRESET);
	ft_await_error(&ep->tx, buf, FI_ECONNRESET);
	while (ft_count_mappings("smr-life") > 1)
		ft_progress();
	ft_kill(1);
	heir = ft_open(.disabled = true);
	FT_OK(fi_av_lookup(ep->av, 1, heir->name, &(size_t){FT_NAME_SIZE}));
	FT_OK(fi_setname(&heir->fid->fid, heir->name, FT_NAME_SIZE));
}

static struct ft_ep *inherited;

static void use_and_close_inherited(long unused)
{
	struct fi_cq_tagged_entry entry;
	char byte;

	FT_RETURNS(fi_inject(inherited->fid, "", 1, !ft_rank), -FI_EOPBADSTATE);
	FT_RETURNS(fi_recv(inherited->fid, &byte, 1, NULL, 0, NULL),
		   -FI_EOPBADSTATE);
	fi_cq_read(inherited->rx.fid, &entry, 1);
	ft_close(inherited);
}

static void fork_a_closer(void)
{
	ft_reap(ft_spawn(use_and_close_inherited, 0), 0);
}

static void call_rank_0(long shares_domain)
{
	struct ft_ep *ep = ft_open(.caps = CAPS,
				   .sibling = shares_domain ? inherited : NULL);
	char name[FT_NAME_SIZE];
	fi_addr_t peer;

	ft_name(name, "0");
	peer = ft_insert(ep, name);
	FT_EACH_SIZE(len)
		ft_send_checked(ep, peer, len, 5);
	ft_close(ep);
}

/* Forks come with transfers under way, whose buffers become copy-on-write. */
static void child_cleans_up_nothing(void)
{
	char name[FT_NAME_SIZE];
	char *window = ft_payload(FT_LONG, 9), *copy = ft_alloc(FT_LONG);

	setenv("FI_SMR_DIR", ft_shared_dir(), 1);
	ft_name(name, ft_rank ? "1" : "0");
	inherited = ft_join(.caps = CAPS, .name = name);
	ft_register(inherited, window, FT_LONG, FT_REMOTE, KEY);
	fork_a_closer();
	ft_barrier_idle();
	echo_every_size(inherited, fork_a_closer);
	ft_read(inherited, copy, FT_LONG, !ft_rank, .key = KEY);
	ft_await(&inherited->tx, copy);
	ft_verify(copy, FT_LONG, 9);
	ft_barrier();
	ft_close(inherited);
	ft_remove_shared_dir();
}

static void child_opens_its_own(void)
{
	char name[FT_NAME_SIZE];

	if (FT_THREAD_SANITIZER)
		ft_skip("ThreadSanitizer allows a forked child no thread");
	ft_name(name, "0");
	inherited = ft_open(.caps = CAPS, .name = name,
			    .progress = FI_PROGRESS_MANUAL);
	for (int shares_domain = 0; shares_domain < 2; shares_domain++) {
		pid_t child = ft_spawn(call_rank_0, shares_domain);

		FT_EACH_SIZE(len)
			ft_recv_checked(inherited, FI_ADDR_UNSPEC, len, 5);
		ft_reap(child, 0);
	}
}

static void look_up(long unused)
{
	char name[FT_NAME_SIZE];

	FT_OK(fi_av_lookup(inherited->av, 0, name, &(size_t){FT_NAME_SIZE}));
}

static void *keep_looking_up(void *done)
{
	/* Relaxed: the flag guards no data. */
	while (!atomic_load_explicit((atomic_bool *) done,
				     memory_order_relaxed))
		look_up(0);
	return NULL;
}

static void child_uses_a_busy_vector(void)
{
	atomic_bool done = false;
	pthread_t thread;

	inherited = join();
	FT_OK(pthread_create(&thread, NULL, keep_looking_up, &done));
	for (int i = 0; i < REOPENINGS; i++)
		ft_reap(ft_spawn(look_up, 0), 0);
	atomic_store_explicit(&done, true, memory_order_relaxed);
	FT_OK(pthread_join(thread, NULL));
}

static void count_descriptors(long expected)
{
	FT_EQ((int) ft_open_fds(), expected);
}

/* posix_spawn runs no fork handlers. */
static void child_inherits_no_descriptor(void)
{
	int descriptors = (int) ft_open_fds();
	char script[64], *argv[] = {"sh", "-c", script, NULL};
	pid_t pid;

	echo_every_size(join(), NULL);
	ft_reap(ft_spawn(count_descriptors, descriptors), 0);
	/* The shell sees the directory that it lists, too. */
	snprintf(script, sizeof(script), "set -- /proc/$$/fd/*; [ $# -le %d ]",
		 descriptors + 1);
	FT_EQ(posix_spawnp(&pid, "sh", NULL, NULL, argv, environ), 0);
	ft_reap(pid, 0);
}

static void record_dispositions(struct sigaction actions[NSIG])
{
	for (int number = 1; number < NSIG; number++)
		sigaction(number, NULL, &actions[number]);
}

static void expect_signals_untouched(const sigset_t *mask_before)
{
	struct sigaction now[NSIG] = {0};
	sigset_t mask;

	record_dispositions(now);
	sigprocmask(SIG_BLOCK, NULL, &mask);
	for (int number = 1; number < NSIG; number++) {
		ft_note("signal %d", number);
		FT_CHECK(now[number].sa_handler ==
			 before_loading[number].sa_handler);
		FT_EQ(now[number].sa_flags, before_loading[number].sa_flags);
		FT_EQ(sigismember(&mask, number),
		      sigismember(mask_before, number));
	}
}

static void signals_are_untouched(void)
{
	struct ft_ep *ep;
	sigset_t mask;

	sigprocmask(SIG_BLOCK, NULL, &mask);
	expect_signals_untouched(&mask);
	ep = ft_join(.caps = CAPS, .progress = FI_PROGRESS_AUTO);
	echo_every_size(ep, NULL);
	expect_signals_untouched(&mask);
	ft_barrier();
	ft_close(ep);
	expect_signals_untouched(&mask);
}

/* A thread of smr's that took the signal would end the process. */
static void threads_take_no_signal(void)
{
	sigset_t term;
	int number;

	ft_open(.progress = FI_PROGRESS_AUTO);
	sigemptyset(&term);
	sigaddset(&term, SIGTERM);
	sigprocmask(SIG_BLOCK, &term, NULL);
	kill(getpid(), SIGTERM);
	FT_EQ(sigwait(&term, &number), 0);
}

static void count_signal(int number)
{
	caught++;
}

static void terminate_self(void)
{
	kill(getpid(), SIGTERM);
}

static void sigterm_handler_is_kept(void)
{
	struct sigaction action = {.sa_handler = count_signal}, previous;
	struct ft_ep *ep = join();

	sigaction(SIGTERM, &action, &previous);
	FT_CHECK(previous.sa_handler == before_loading[SIGTERM].sa_handler);
	echo_every_size(ep, terminate_self);
	FT_EQ(caught, FT_SIZES);
}

static sigjmp_buf recovery;
static volatile char *forbidden;

static void recover(int number)
{
	caught++;
	siglongjmp(recovery, 1);
}

static void take_fault(void)
{
	if (!sigsetjmp(recovery, true))
		*forbidden = 1;
}

static void host_recovers_from_faults(void)
{
	static char stack[1 << 18];
	struct sigaction action = {.sa_handler = recover,
				   .sa_flags = SA_ONSTACK};
	stack_t previous;

	forbidden =
		mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	FT_EQ(sigaltstack(&(stack_t){stack, .ss_size = sizeof(stack)},
			  &previous),
	      0);
	sigaction(SIGSEGV, &action, NULL);
	echo_every_size(join(), take_fault);
	FT_EQ(caught, FT_SIZES);
	sigaltstack(&previous, NULL);
}

/* As under a profiler: every system call may give EINTR. */
static void signal_storm(void)
{
	struct itimerval often = {{.tv_usec = 200}, {.tv_usec = 200}};
	struct sigaction action = {.sa_handler = count_signal};
	struct fi_cq_tagged_entry entry;

	sigaction(SIGALRM, &action, NULL);
	setitimer(ITIMER_REAL, &often, NULL);
	for (int round = 0; round < 5; round++) {
		struct ft_ep *ep = join();
		double start = ft_now_ms();

		FT_RETURNS(fi_cq_sread(ep->rx.fid, &entry, 1, NULL, 10),
			   -FI_EAGAIN);
		FT_CHECK(ft_now_ms() - start >= 10);
		echo_every_size(ep, NULL);
		ft_barrier();
		ft_close(ep);
	}
	setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
	FT_CHECK(caught);
}

static const struct ft_case cases[] = {
	{FT_CASE(child_holds_no_name), .ranks = 1},
	{FT_CASE(child_hides_no_death)},
	{"exec_is_a_death", child_hides_no_death, .arg = 1},
	{FT_CASE(child_cleans_up_nothing), .variants = ft_every_method},
	{FT_CASE(child_opens_its_own), .ranks = 1},
	{FT_CASE(child_uses_a_busy_vector), .ranks = 1},
	{FT_CASE(child_inherits_no_descriptor)},
	{FT_CASE(signals_are_untouched)},
	{FT_CASE(threads_take_no_signal), .ranks = 1},
	{FT_CASE(sigterm_handler_is_kept)},
	{FT_CASE(host_recovers_from_faults)},
	{FT_CASE(signal_storm)},
};

int main(int argc, char **argv)
{
	record_dispositions(before_loading);
	return ft_main(argc, argv, cases, FT_COUNT(cases));
}
