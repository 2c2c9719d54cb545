/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What the fast paths must not do: allocate, lock, enter the kernel, or give
 * a core away. The program counts by standing in for libc's functions, and by
 * having the kernel trap its system calls.
 */
#include <dlfcn.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "harness/child.h"
#include "harness/harness.h"

#define EXPORTED __attribute__((visibility("default")))
#define BATCH 8
#define ROUNDS 600
#define HOUSEKEEPING_MS 250 /* in which periodic work falls due */
#define PATIENCE_MS 5000
#define POLLS 5000
#define TURNS 200

static _Thread_local struct {
	size_t allocations, locks, yields;
} calls;

EXPORTED int sched_yield(void)
{
	calls.yields++;
	return (int) syscall(SYS_sched_yield);
}

/* A sanitizer stands in for these itself, and calls the kernel at will. */
#if !FT_ADDRESS_SANITIZER && !FT_THREAD_SANITIZER
#define STAND_IN(counter, type, name, parameters, arguments) \
	EXPORTED type name parameters                        \
	{                                                    \
		static _Thread_local __typeof__(name) *next; \
		if (!next)                                   \
			next = dlsym(RTLD_NEXT, #name);      \
		calls.counter++;                             \
		return next arguments;                       \
	}

STAND_IN(allocations, void *, malloc, (size_t size), (size))
STAND_IN(allocations, void *, calloc, (size_t nmemb, size_t size),
	 (nmemb, size))
STAND_IN(allocations, void *, realloc, (void *ptr, size_t size), (ptr, size))
STAND_IN(allocations, void *, aligned_alloc, (size_t alignment, size_t size),
	 (alignment, size))
STAND_IN(allocations, int, posix_memalign,
	 (void **memptr, size_t alignment, size_t size),
	 (memptr, alignment, size))
STAND_IN(locks, int, pthread_mutex_lock, (pthread_mutex_t * mutex), (mutex))
STAND_IN(locks, int, pthread_spin_lock, (pthread_spinlock_t * lock), (lock))
#endif

static volatile char selector = SYSCALL_DISPATCH_FILTER_ALLOW;

static void on_system_call(int signal, siginfo_t *info, void *context)
{
	selector = SYSCALL_DISPATCH_FILTER_ALLOW;
	ft_fail("system call %d was made", info->si_syscall);
}

static void trap_system_calls(void)
{
	struct sigaction action = {.sa_sigaction = on_system_call,
				   .sa_flags = SA_SIGINFO};

	if (FT_ADDRESS_SANITIZER || FT_THREAD_SANITIZER)
		ft_skip("a sanitizer's own calls cannot be told from smr's");
	FT_OK(sigaction(SIGSYS, &action, NULL));
	if (prctl(PR_SET_SYSCALL_USER_DISPATCH, PR_SYS_DISPATCH_ON, 0, 0,
		  &selector))
		ft_skip("this kernel has no syscall user dispatch");
}

static void forbid_system_calls(bool forbid)
{
	selector = forbid ? SYSCALL_DISPATCH_FILTER_BLOCK :
			    SYSCALL_DISPATCH_FILTER_ALLOW;
}

/* Lets the other rank run, outside the trap. */
static void pause_polling(void)
{
	char was = selector;

	forbid_system_calls(false);
	sched_yield();
	selector = was;
}

static void complete(struct ft_cq *cq, int count)
{
	struct fi_cq_tagged_entry entry;

	while (count) {
		ssize_t ret = fi_cq_read(cq->fid, &entry, 1);

		if (ret == 1)
			count--;
		else if (ret == -FI_EAGAIN)
			pause_polling();
		else
			break;
	}
	FT_EQ(count, 0);
}

/* Tag 0 is expected; tag 1 has arrived before its receive is posted. */
static void exchange(struct ft_ep *ep, char *buf, size_t len)
{
	ssize_t ret;

	ft_recv(ep, buf, len);
	for (int i = BATCH; i--;) {
		struct ft_op *op =
			FT_OP(buf + len, len, !ft_rank,
			      i % 2 ? FI_DELIVERY_COMPLETE : 0, .tag = i > 0);

		while ((ret = ft_try_send(ep, op)) == -FI_EAGAIN) {
			fi_cq_read(ep->tx.fid, NULL, 0);
			pause_polling();
		}
		FT_OK(ret);
	}
	complete(&ep->rx, 1);
	for (int i = 1; i < BATCH; i++)
		ft_recv(ep, buf, len, .tag = 1);
	complete(&ep->rx, BATCH - 1);
	complete(&ep->tx, BATCH);
}

/*
 * Takes the queues to their greatest depth, two batches, whatever the timing
 * of later rounds.
 */
static void warm_up(struct ft_ep *ep, char *buf, size_t len)
{
	for (int i = 0; i < 2 * BATCH; i++)
		ft_send(ep, buf + len, len, !ft_rank, FI_DELIVERY_COMPLETE);
	ft_drain(&ep->tx, 2 * BATCH);
	ft_barrier();
	for (int i = 0; i < 2 * BATCH; i++)
		ft_recv(ep, buf, len);
	ft_drain(&ep->rx, 2 * BATCH);
	for (int i = 0; i < ROUNDS; i++)
		exchange(ep, buf, len);
}

/* The queues and counters could be slept on, but nobody does. */
static void small_messages(void)
{
	struct ft_ep *ep = ft_meet(ft_join(.threading = FI_THREAD_DOMAIN,
					   .progress = FI_PROGRESS_MANUAL,
					   .wait = FI_WAIT_UNSPEC,
					   .counters = FI_SEND | FI_RECV));
	size_t len = ft_arg;
	char *buf = ft_alloc(2 * len);

	trap_system_calls();
	ft_fill(buf + len, len, 1);
	warm_up(ep, buf, len);
	FT_CHECK(calls.allocations > 0 && calls.locks > 0);
	calls.allocations = calls.locks = 0;
	ft_blank(buf, len);
	forbid_system_calls(true);
	for (int i = 0; i < ROUNDS; i++)
		exchange(ep, buf, len);
	forbid_system_calls(false);
	ft_sleep_ms(HOUSEKEEPING_MS);
	forbid_system_calls(true);
	exchange(ep, buf, len);
	forbid_system_calls(false);
	FT_EQ(calls.allocations, 0);
	FT_EQ(calls.locks, 0);
	ft_verify(buf, len, 1);
}

static void registration(void)
{
	struct ft_ep *ep = ft_open(.caps = FI_RMA);
	void *buf = ft_alloc(FT_LONG);
	struct fid_mr *mr;

	trap_system_calls();
	for (uint64_t key = 0; key < ROUNDS; key++) {
		/* The first may have to grow the heap. */
		forbid_system_calls(key > 0);
		FT_OK(fi_mr_reg(ep->domain, buf, FT_LONG, FT_REMOTE, 0, key, 0,
				&mr, NULL));
		FT_OK(fi_close(&mr->fid));
	}
	forbid_system_calls(false);
}

/* Pins this rank to the given ones among the cores that it may use. */
static void pin(int first, int count)
{
	cpu_set_t allowed, chosen;
	int seen = 0;

	CPU_ZERO(&chosen);
	FT_OK(sched_getaffinity(0, sizeof(allowed), &allowed));
	for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
		if (CPU_ISSET(cpu, &allowed) && seen++ >= first &&
		    seen <= first + count)
			CPU_SET(cpu, &chosen);
	if (CPU_COUNT(&chosen) < count)
		ft_skip("this needs two cores");
	FT_OK(sched_setaffinity(0, sizeof(chosen), &chosen));
}

enum placement {
	CORE_EACH,
	TWO_CORES,
	ONE_CORE
};

static struct ft_ep *join_placed(void)
{
	pin(ft_arg == CORE_EACH ? ft_rank : 0, ft_arg == TWO_CORES ? 2 : 1);
	return ft_meet(ft_join(0));
}

static void poll_empty(struct ft_ep *ep)
{
	struct fi_cq_tagged_entry entry;

	FT_RETURNS(fi_cq_read(ep->rx.fid, &entry, 1), -FI_EAGAIN);
}

/* Every rank keeps competing for its core until all have given way. */
static void yields(void)
{
	struct ft_ep *ep = join_placed();
	atomic_int *yielders = ft_scratch();

	for (calls.yields = 0; !calls.yields;)
		poll_empty(ep);
	/* Relaxed: the count carries no data. */
	atomic_fetch_add_explicit(yielders, 1, memory_order_relaxed);
	while (atomic_load_explicit(yielders, memory_order_relaxed) < ft_ranks)
		poll_empty(ep);
}

/* Gives NULL if the thread lost its core, when it is right to give way. */
static void *poll_undisturbed(void *ep)
{
	struct rusage usage;

	for (int i = 0; i < POLLS; i++)
		poll_empty(ep);
	FT_OK(getrusage(RUSAGE_THREAD, &usage));
	if (usage.ru_nivcsw)
		return NULL;
	FT_EQ(calls.yields, 0);
	return ep;
}

static void keeps_its_core(void)
{
	struct ft_ep *ep = join_placed();
	double end = ft_now_ms() + PATIENCE_MS;
	pthread_t thread;

	for (void *judged = NULL; !judged;) {
		if (ft_now_ms() > end)
			ft_skip("the machine is too busy to leave a rank its "
				"core");
		FT_OK(pthread_create(&thread, NULL, poll_undisturbed, ep));
		FT_OK(pthread_join(thread, &judged));
	}
	ft_barrier_idle();
}

static void stay_busy(long unused)
{
	for (;;)
		ft_now_ms();
}

/* Each yield would cost a time slice, so the rank tries only now and then. */
static void beside_a_busy_stranger(void)
{
	struct ft_ep *ep = join_placed();
	pid_t stranger = ft_spawn(stay_busy, 0);
	struct rusage usage = {0};

	for (calls.yields = 0; !calls.yields;)
		poll_empty(ep);
	FT_OK(getrusage(RUSAGE_THREAD, &usage));
	for (long end = usage.ru_nivcsw + TURNS; usage.ru_nivcsw < end;) {
		poll_empty(ep);
		FT_OK(getrusage(RUSAGE_THREAD, &usage));
	}
	FT_OK(kill(stranger, SIGKILL));
	ft_reap(stranger, SIGKILL);
	ft_note("%zu yields in %d turns", calls.yields, TURNS);
	FT_CHECK(calls.yields < TURNS / 2);
}

static void told_never_to_yield(void)
{
	struct ft_ep *ep = join_placed();
	double end = ft_now_ms() + 50;

	for (calls.yields = 0; ft_now_ms() < end;)
		poll_empty(ep);
	FT_EQ(calls.yields, 0);
}

#define NO_YIELD .env = "FI_SMR_YIELD=never"

static const struct ft_case cases[] = {
	{"inline_messages", small_messages, NO_YIELD, .arg = 8},
	{"medium_messages", small_messages, NO_YIELD, .arg = 256},
	{"inject_messages", small_messages, NO_YIELD, .arg = 4096},
	{FT_CASE(registration), .ranks = 1},
	{"a_core_each", keeps_its_core, .arg = CORE_EACH},
	{"two_ranks_on_two_cores", keeps_its_core, .arg = TWO_CORES},
	{"two_ranks_on_one_core", yields, .arg = ONE_CORE},
	{"three_ranks_on_two_cores", yields, .ranks = 3, .arg = TWO_CORES},
	{FT_CASE(beside_a_busy_stranger), .ranks = 1, .arg = ONE_CORE},
	{"yield_never", told_never_to_yield, NO_YIELD, .arg = ONE_CORE},
	{"yield_always", yields, .env = "FI_SMR_YIELD=always",
	 .arg = CORE_EACH},
};

FT_MAIN(cases)
