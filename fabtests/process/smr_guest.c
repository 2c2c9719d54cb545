/* SPDX-License-Identifier: BSD-2-Clause */
/* smr as a guest: the program's descriptors, threads, priorities and memory. */
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "failing/stories.h"
#include "harness/heap.h"
#include "harness/journal.h"

#define KEY 7
#define CAPS (FI_TAGGED | FI_RMA | FI_DIRECTED_RECV)
#define OWN_FILES 64

/* Sequentially consistent, between this rank's threads. */
static atomic_bool is_over;
static atomic_int strays;

#define LOAD(word) atomic_load_explicit(&(word), memory_order_seq_cst)
#define STORE(word, v) atomic_store_explicit(&(word), v, memory_order_seq_cst)

static void *print_to_closed_stdio(void *unused)
{
	for (unsigned i = 0; !LOAD(is_over); i++)
		if (write((int) (i % 3), "log\n", 4) >= 0 || errno != EBADF)
			STORE(strays, 1);
	return NULL;
}

/* It reports the misuse of descriptors, and loses track of cancelled threads.
 */
static void skip_under_thread_sanitizer(void)
{
	if (FT_THREAD_SANITIZER)
		ft_skip("ThreadSanitizer objects to what this does on purpose");
}

static void do_nothing(void)
{
}

static void closed_stdio_stays_closed(void)
{
	int saved = dup(STDOUT_FILENO);
	pthread_t printer;

	skip_under_thread_sanitizer();
	ft_journal_enable();
	for (int fd = 0; fd <= STDERR_FILENO; fd++)
		close(fd);
	FT_OK(pthread_create(&printer, NULL, print_to_closed_stdio, NULL));
	story_heap(do_nothing);
	story_journal(do_nothing);
	story_connection(do_nothing);
	story_scalable(do_nothing);
	STORE(is_over, true);
	FT_OK(pthread_join(printer, NULL));
	FT_EQ(dup(saved), STDIN_FILENO);
	FT_EQ(dup(saved), STDOUT_FILENO);
	FT_EQ(LOAD(strays), 0);
}

static void exchange(struct ft_ep *ep, fi_addr_t peer)
{
	FT_EACH_SIZE(len) {
		void *buf = ft_payload(len, len);

		ft_send(ep, buf, len, peer, .tag = len);
		ft_recv_checked(ep, peer, len, len);
		ft_await(&ep->tx, buf);
	}
}

/* Each kind holds one byte or count, which a stray read or write changes. */
static int open_own_file(void)
{
	int fd = ft_arg ? eventfd(1, EFD_NONBLOCK) : memfd_create("own", 0);

	FT_CHECK(fd >= 0 && (ft_arg || write(fd, "x", 1) == 1));
	return fd;
}

static void check_own_files(long first)
{
	for (int fd = (int) first; fd < first + OWN_FILES; fd++) {
		eventfd_t count = 0;
		char bytes[2];

		ft_note("descriptor %d", fd);
		if (!ft_arg) {
			FT_CHECK(pread(fd, bytes, 2, 0) == 1 &&
				 bytes[0] == 'x');
			continue;
		}
		FT_CHECK(!eventfd_read(fd, &count) && count == 1);
		FT_OK(eventfd_write(fd, 1));
	}
}

/* Peers that have met go on, and a sleeper polls instead. */
static void all_descriptors_closed(void)
{
	struct fi_cq_tagged_entry entry;
	struct ft_ep *ep, *late;

	skip_under_thread_sanitizer();
	ft_journal_enable();
	ep = heap_open(ft_meet(ft_join(.caps = CAPS, .wait = FI_WAIT_FD,
				       .progress = FI_PROGRESS_AUTO)));
	void *buf = heap_alloc(MIB, 0);

	ft_barrier();
	for (int fd = STDERR_FILENO + 1; fd < 1000; fd++)
		close(fd);
	for (int i = 0; i < OWN_FILES; i++)
		open_own_file();
	ft_sleep_ms(1000); /* until every thread has woken and noticed */
	ft_await_asleep(ft_rank);
	ft_barrier_idle();
	ft_recv(ep, NULL, 0, !ft_rank);
	FT_RETURNS(fi_cq_sread(ep->rx.fid, &entry, 1, NULL, 30), -FI_EAGAIN);
	ft_barrier_idle();
	FT_POST(fi_tinject(ep->fid, NULL, 0, !ft_rank, 0));
	FT_RETURNS(fi_cq_sread(ep->rx.fid, &entry, 1, NULL, -1), 1);
	FT_RETURNS(FT_RETRY(ft_try_send(ep, FT_OP(buf, MIB, !ft_rank))),
		   -FI_EBADF);
	ft_reap(ft_spawn(check_own_files, STDERR_FILENO + 1), 0);
	ft_barrier();
	FT_OK(HEAP(free, buf));
	ft_close(ep);
	late = ft_join(.caps = CAPS);
	exchange(late, !ft_rank);
	ft_barrier();
	ft_close(late);
	check_own_files(STDERR_FILENO + 1);
}

static void *wait_for_ever(void *arg)
{
	struct fi_cq_tagged_entry entry;
	struct ft_ep *ep = arg;

	if (ft_arg)
		fi_cntr_wait(ep->cntr[FT_RECVS], 1, -1);
	else
		fi_cq_sread(ep->rx.fid, &entry, 1, NULL, -1);
	return NULL;
}

static void cancel(pthread_t thread)
{
	void *result;

	FT_OK(pthread_cancel(thread));
	FT_OK(pthread_join(thread, &result));
	FT_CHECK(result == PTHREAD_CANCELED);
}

/* The first sleeps on the descriptor, and the others behind it. */
static void waiters_are_cancelled(void)
{
	struct ft_ep *ep =
		ft_meet(ft_join(.caps = CAPS, .wait = FI_WAIT_UNSPEC));
	pthread_t waiters[4];

	skip_under_thread_sanitizer();
	FT_OK(fi_cntr_open(ep->domain, &(struct fi_cntr_attr){0},
			   &ep->cntr[FT_RECVS], NULL));
	FT_OK(fi_ep_bind(ep->fid, &ep->cntr[FT_RECVS]->fid, FI_RECV));
	ft_recv(ep, NULL, 0, !ft_rank);
	for (size_t i = 0; i < FT_COUNT(waiters); i++) {
		FT_OK(pthread_create(&waiters[i], NULL, wait_for_ever, ep));
		ft_await_asleep(ft_rank);
	}
	cancel(waiters[1]);
	cancel(waiters[0]);
	cancel(waiters[3]);
	ft_barrier_idle();
	FT_POST(fi_tinject(ep->fid, NULL, 0, !ft_rank, 0));
	FT_OK(pthread_join(waiters[2], NULL));
}

static void *work_with_a_cancel_pending(void *unused)
{
	struct fi_cq_tagged_entry entry;
	struct fid_mr *mr;
	struct ft_ep *ep;
	char *buf;

	pthread_cancel(pthread_self());
	ep = heap_open(ft_join(.caps = CAPS, .wait = FI_WAIT_FD));
	buf = heap_alloc(MIB, FI_SMR_SHARED);
	FT_OK(fi_mr_reg(ep->domain, buf, MIB, FT_REMOTE, 0, KEY, 0, &mr, NULL));
	while (fi_trywait(ep->fabric, &(struct fid *){&ep->rx.fid->fid}, 1))
		;
	ft_barrier_idle();
	exchange(ep, !ft_rank);
	ft_write(ep, buf, 8, !ft_rank, .addr = 8, .key = KEY);
	ft_await(&ep->tx, buf);
	FT_RETURNS(fi_cq_sread(ep->rx.fid, &entry, 1, NULL, 0), -FI_EAGAIN);
	FT_RETURNS(fi_tinject(ep->fid, NULL, 0, 99, 0), -FI_EINVAL);
	ft_barrier();
	FT_OK(fi_close(&mr->fid));
	FT_OK(HEAP(free, buf));
	ft_close(ep);
	STORE(is_over, true);
	return NULL;
}

static void only_a_sleep_is_a_cancellation_point(void)
{
	pthread_t worker;

	ft_journal_enable();
	FT_OK(pthread_create(&worker, NULL, work_with_a_cancel_pending, NULL));
	FT_OK(pthread_join(worker, NULL));
	FT_CHECK(LOAD(is_over));
}

static void pin(int place)
{
	cpu_set_t allowed, one;
	int cpu = -1;

	FT_OK(sched_getaffinity(0, sizeof(allowed), &allowed));
	if (CPU_COUNT(&allowed) < 2)
		ft_skip("it takes two processors");
	while (place >= 0)
		place -= !!CPU_ISSET(++cpu, &allowed);
	CPU_ZERO(&one);
	CPU_SET(cpu, &one);
	FT_OK(sched_setaffinity(0, sizeof(one), &one));
}

static void go_real_time(int priority)
{
	if (sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){priority}))
		ft_skip("SCHED_FIFO is not allowed here");
}

/* It never yields, as the harness's waits do. */
static struct ft_done spin(struct ft_ep *ep)
{
	struct ft_done done;

	while (!ft_poll(&ep->rx, &done))
		;
	return done;
}

/*
 * The argument is the poller's priority before it opens its endpoint. Above 99
 * there is none. With 0, the priority comes later than the service thread.
 */
static void real_time_poller_is_served(void)
{
	struct ft_ep *ep;

	pin(ft_rank);
	if (!ft_rank && ft_arg)
		go_real_time((int) ft_arg);
	ep = ft_join(.caps = CAPS);
	if (ft_rank) {
		ft_allow_death(ft_rank);
		ft_hear_idle(0, NULL, 0);
		ft_send_checked(ep, 0, 0, 0);
		ft_hear_idle(0, NULL, 0);
		raise(SIGKILL);
	}
	if (!ft_arg)
		go_real_time(1);
	ft_recv(ep, NULL, 0, FI_ADDR_UNSPEC);
	ft_tell(1, NULL, 0);
	FT_EQ(spin(ep).err, 0);
	ft_recv(ep, NULL, 0, 1);
	ft_tell(1, NULL, 0);
	FT_EQ(spin(ep).err, FI_ECONNRESET);
}

/* The KiB of smr's mappings with this in their name, dumped or all. */
static long mapped_kib(const char *name, bool dumped_only)
{
	FILE *smaps = fopen("/proc/self/smaps", "r");
	long total = 0, size = 0;
	bool inside = false;
	char line[512], *end;

	FT_CHECK(smaps);
	while (fgets(line, sizeof(line), smaps)) {
		unsigned long start = strtoul(line, &end, 16);

		if (*end == '-') {
			inside = strstr(line, name);
			size = (long) (strtoul(end + 1, NULL, 16) - start) /
			       1024;
		} else if (inside && !strncmp(line, "VmFlags:", 8) &&
			   !(dumped_only && strstr(line, " dd"))) {
			total += size;
		}
	}
	fclose(smaps);
	return total;
}

static void mappings_follow_use_and_stay_out_of_cores(void)
{
	struct ft_ep *ep = heap_open(ft_join(.caps = CAPS));
	char *buf = heap_alloc(MIB, 0);
	long own_heap = mapped_kib("smr-heap", false);

	ft_register(ep, buf, MIB, FT_REMOTE, KEY);
	ft_barrier();
	ft_write(ep, buf, 8, !ft_rank, .addr = 8, .key = KEY);
	ft_await(&ep->tx, buf);
	exchange(ep, !ft_rank);
	FT_CHECK(mapped_kib("smr-keys", false) <= 256);
	FT_CHECK(mapped_kib("smr-heap", false) > own_heap);
	FT_EQ(mapped_kib("smr-heap", true), own_heap);
	FT_EQ(mapped_kib("smr-keys", true), 0);
	FT_EQ(mapped_kib("smr-region", true), 0);
}

/* The kernel does not let CMA read secret memory. */
static void unreadable_buffer_arrives(void)
{
	int fd = (int) syscall(447 /* memfd_secret */, 0);
	struct ft_ep *ep = ft_meet(ft_join(.caps = CAPS));
	char *buf;

	if (fd < 0 || ftruncate(fd, MIB) ||
	    (buf = mmap(NULL, MIB, PROT_READ | PROT_WRITE, MAP_SHARED, fd,
			0)) == MAP_FAILED)
		ft_skip("there is no memfd_secret");
	ft_fill(buf, MIB, 1);
	for (int i = 0; i < 20; i++) {
		if (ft_rank) {
			ft_send(ep, buf, MIB, 0, .tag = 1);
			ft_await(&ep->tx, buf);
		} else {
			ft_recv_checked(ep, 1, MIB, 1);
		}
	}
}

static const struct ft_case cases[] = {
	{FT_CASE(closed_stdio_stays_closed), .ranks = 1},
	{"all_descriptors_closed/files", all_descriptors_closed, .arg = 0},
	{"all_descriptors_closed/eventfds", all_descriptors_closed, .arg = 1},
	{"waiters_are_cancelled/queue", waiters_are_cancelled, .arg = 0},
	{"waiters_are_cancelled/counter", waiters_are_cancelled, .arg = 1},
	{FT_CASE(only_a_sleep_is_a_cancellation_point)},
	{"real_time_poller/lowest", real_time_poller_is_served, .arg = 1},
	{"real_time_poller/highest", real_time_poller_is_served, .arg = 99},
	{"real_time_poller/late", real_time_poller_is_served, .arg = 0},
	{FT_CASE(mappings_follow_use_and_stay_out_of_cores),
	 .env = "FI_SMR_DEEP_POOL_AFTER=0"},
	{FT_CASE(unreadable_buffer_arrives), ft_every_method},
};

int main(int argc, char **argv)
{
	return ft_journal_main(argc, argv, cases, FT_COUNT(cases));
}
