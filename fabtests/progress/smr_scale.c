/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Many peers, as an ordinary user with few descriptors: what works, and what
 * it costs. SMR_SCALE_ROUNDS selects the cases of make scale, and their length.
 */
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "harness/harness.h"
#include "harness/observe.h"
#include "harness/sandbox.h"

#define PEERS_MAX 2048
#define WINDOW 16 /* messages under way from a rank... */
#define BURST 2	  /* ...of which so many go to one peer */
#define LONGEST 70001
#define HUB 0

/* Inline, pooled and long payloads; an odd count gives a pair each in turn. */
static const size_t sizes[] = {8,   200, 4096, 0,    20000,  32,
			       500, 8,	 1500, 5000, LONGEST};

/* The harness's side channel grows with the square of the ranks. */
static char (*names)[FT_NAME_SIZE];

/* In ft_scratch(). Sequentially consistent: a meeting orders the rest. */
struct totals {
	atomic_long arrivals;
	atomic_long kib[3];
};

static struct totals *totals(void)
{
	return ft_scratch();
}

static void meet(void)
{
	static long meetings;
	long all = ++meetings * ft_ranks;

	atomic_fetch_add_explicit(&totals()->arrivals, 1, memory_order_seq_cst);
	while (atomic_load_explicit(&totals()->arrivals, memory_order_seq_cst) <
	       all) {
		ft_progress();
		ft_sleep_ms(ft_ranks / 16.0);
	}
}

static struct ft_ep *open_as(size_t number, struct ft_ep *sibling)
{
	struct ft_ep *ep =
		ft_open(.caps = FI_TAGGED | FI_DIRECTED_RECV,
			.threading = FI_THREAD_DOMAIN, .sibling = sibling);

	memcpy(names[number], ep->name, FT_NAME_SIZE);
	return ep;
}

static void insert_all(struct ft_ep *ep, size_t count)
{
	FT_RETURNS(fi_av_insert(ep->av, names, count, NULL, 0, NULL), count);
}

static struct slot {
	char out[LONGEST], in[LONGEST];
	size_t len;
	uint64_t seed;
} slots[WINDOW];

static uint64_t seed_of(size_t from, size_t to, size_t tag)
{
	return (tag * PEERS_MAX + from) * PEERS_MAX + to;
}

static size_t size_of(size_t from, size_t to, size_t tag)
{
	return sizes[(from + 2 * to + 4 * tag) % FT_COUNT(sizes)];
}

/* Posts sends and receives of the endpoint with that number, as MPICH does. */
static void post_burst(struct ft_ep *ep, struct slot *slot, size_t self,
		       size_t to, size_t from, size_t round)
{
	for (size_t tag = round * BURST; tag < (round + 1) * BURST;
	     tag++, slot++) {
		size_t len = size_of(self, to, tag);

		slot->len = size_of(from, self, tag);
		slot->seed = seed_of(from, self, tag);
		ft_fill(slot->out, len, seed_of(self, to, tag));
		ft_recv(ep, slot->in, slot->len, from, .tag = tag);
		ft_send(ep, slot->out, len, to, FI_DELIVERY_COMPLETE,
			.tag = tag);
	}
}

static void complete(struct ft_ep *ep, size_t count)
{
	ft_drain(&ep->tx, count);
	for (struct slot *slot = slots; slot < slots + count; slot++) {
		FT_EQ(ft_await(&ep->rx, slot->in).len, slot->len);
		ft_verify(slot->in, slot->len, slot->seed);
	}
}

static void exchange_with_all(struct ft_ep *ep, size_t round)
{
	size_t count = 0;

	for (int step = 1; step < ft_ranks; step++) {
		post_burst(ep, &slots[count], ft_rank,
			   (ft_rank + step) % ft_ranks,
			   (ft_rank + ft_ranks - step) % ft_ranks, round);
		count += BURST;
		if (count == WINDOW || step == ft_ranks - 1) {
			complete(ep, count);
			count = 0;
		}
	}
}

/* Collective: the mean of proportional set size plus page tables. */
static long mean_kib(int stage)
{
	atomic_long *sum = &totals()->kib[stage];

	meet();
	atomic_fetch_add_explicit(
		sum,
		ft_read_number("/proc/self/smaps_rollup", "Pss:") +
			ft_status_kib("VmPTE:"),
		memory_order_seq_cst);
	meet();
	return atomic_load_explicit(sum, memory_order_seq_cst) / ft_ranks;
}

/* A sanitizer's own memory hides the provider's. */
static void check_budget(const char *what, long kib, long budget)
{
	if (ft_rank)
		return;
	printf("  %s: %ld KiB of %ld%s\n", what, kib, budget,
	       FT_SANITIZED ? ", not checked under a sanitizer" : "");
	FT_CHECK(FT_SANITIZED || kib <= budget);
}

static long busy_budget_kib(size_t ranks)
{
	return ranks <= 256 ? 4096 : 8192;
}

static void prepare(void)
{
	ft_drop_root();
	ft_limit(RLIMIT_NOFILE, 1024);
	ft_blank(slots, sizeof(slots));
}

/* Counts all that a rank gains from before its first libfabric call. */
static void all_to_all(void)
{
	struct ft_ep *ep;
	long before;
	size_t fds;

	prepare();
	/* As tight, for descriptors in flight, as 1024 are for 1024 ranks. */
	ft_limit(RLIMIT_NOFILE, ft_ranks > 64 ? ft_ranks : 64);
	before = mean_kib(0);
	ep = open_as(ft_rank, NULL);
	fds = ft_open_fds();
	meet();
	insert_all(ep, ft_ranks);
	check_budget("a rank, idle", mean_kib(1) - before, 512);
	for (long round = 0; round < ft_arg; round++)
		exchange_with_all(ep, round);
	check_budget("a rank, after traffic", mean_kib(2) - before,
		     busy_budget_kib(ft_ranks));
	FT_EQ(ft_open_fds(), fds);
}

/* Each rank but the hub stands in for this many peers. */
static size_t share(void)
{
	return ft_arg / (ft_ranks - 1);
}

/* The hub takes turns among the ranks, so each serves one peer at a time. */
static size_t peer_number(size_t rank, size_t index)
{
	return 1 + index * (ft_ranks - 1) + rank - 1;
}

static void be_peers(size_t rounds)
{
	struct ft_ep *eps[PEERS_MAX] = {0};

	for (size_t i = 0; i < share(); i++) {
		eps[i] = open_as(peer_number(ft_rank, i), eps[0]);
		ft_drive(eps[i], false);
	}
	FT_CHECK(eps[0]);
	meet();
	insert_all(eps[0], 1);
	for (size_t turn = 0; turn < rounds * share(); turn++) {
		size_t i = turn % share();

		ft_drive(eps[i], true);
		post_burst(eps[i], slots, peer_number(ft_rank, i), HUB, HUB,
			   turn / share());
		complete(eps[i], BURST);
		ft_drive(eps[i], false);
	}
	meet();
}

/* What a rank of an all-to-all holds: its region, its heap, its page tables. */
static long own_kib(void)
{
	return ft_memfd_kib() + ft_status_kib("RssAnon:") +
	       ft_status_kib("VmPTE:");
}

static void be_hub(size_t rounds, long budget)
{
	long before = own_kib();
	struct ft_ep *ep = open_as(HUB, NULL);

	meet();
	insert_all(ep, ft_arg + 1);
	for (size_t turn = 0; turn < rounds * ft_arg; turn++) {
		size_t peer = 1 + turn % ft_arg;

		post_burst(ep, &slots[turn * BURST % WINDOW], HUB, peer, peer,
			   turn / ft_arg);
		if ((turn + 1) * BURST % WINDOW == 0)
			complete(ep, WINDOW);
	}
	check_budget("the hub", own_kib() - before, budget);
	meet();
}

static void star(size_t rounds, long budget)
{
	prepare();
	if (ft_rank != HUB) {
		be_peers(rounds);
		return;
	}
	ft_limit(RLIMIT_NOFILE, 64);
	be_hub(rounds, budget);
}

/* One rank's part in an all-to-all, at a fraction of the cost of them all. */
static void hub_memory(void)
{
	star(9, busy_budget_kib(ft_arg));
}

static void no_peer_limit(void)
{
	star(1, 2 * busy_budget_kib(ft_arg));
}

/* Everybody sends at once to peers that may not have started. */
static void staggered_start(void)
{
	uint64_t random = ft_rank;
	char name[FT_NAME_SIZE], label[16];
	struct ft_ep *ep = NULL;
	ssize_t ret;

	prepare();
	ft_sleep_ms((double) (ft_random(&random) % 100));
	for (int i = 0; i < ft_ranks; i++) {
		snprintf(label, sizeof(label), "%d", (ft_rank + i) % ft_ranks);
		ft_name(name, label);
		if (!ep)
			ep = ft_open(.name = name);
		ft_insert(ep, name);
	}
	FT_CHECK(ep);
	for (int unsent = (1 << ft_ranks) - 1, i = 0; unsent;
	     i = (i + 1) % ft_ranks) {
		if (!(unsent & 1 << i))
			continue;
		ret = fi_tinject(ep->fid, NULL, 0, i, ft_rank);
		if (!ret)
			unsent &= ~(1 << i);
		else if (ret != -FI_EAGAIN)
			FT_RETURNS(ret, -FI_EHOSTUNREACH);
		ft_progress();
	}
	for (int from = 0; from < ft_ranks; from++)
		ft_recv_checked(ep, FI_ADDR_UNSPEC, 0, from);
	ft_barrier();
	ft_recv(ep, name, 0, FI_ADDR_UNSPEC, .ignore = ~0ULL);
	ft_expect_none(&ep->rx);
}

/* The reserved pool is the application's, whether or not there is one. */
static void no_huge_pages(void)
{
	struct ft_ep *ep;

	prepare();
	ft_forbid_flags(SYS_mmap, 3, MAP_HUGETLB);
	ft_forbid_flags(SYS_memfd_create, 1, MFD_HUGETLB);
	ft_forbid_flags(SYS_shmget, 0, 0);
	ep = open_as(ft_rank, NULL);
	meet();
	insert_all(ep, ft_ranks);
	for (size_t round = 0; round < 4 * FT_COUNT(sizes); round++)
		exchange_with_all(ep, round);
	FT_EQ(ft_status_kib("HugetlbPages:"), 0);
}

static void confine_to_cores(int count)
{
	cpu_set_t cores;

	FT_OK(sched_getaffinity(0, sizeof(cores), &cores));
	for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
		if (CPU_ISSET(cpu, &cores) && count-- <= 0)
			CPU_CLR(cpu, &cores);
	FT_OK(sched_setaffinity(0, sizeof(cores), &cores));
}

/* Gives the number of empty polls, between which only smr may yield. */
static long pass_token(struct ft_ep *ep, int laps)
{
	struct fi_cq_tagged_entry entry;
	long polls = 0;
	ssize_t ret;

	for (int lap = 0, token; lap < laps; lap++) {
		fi_addr_t next = (ft_rank + 1) % ft_ranks;

		ft_recv(ep, &token, sizeof(token), FI_ADDR_UNSPEC);
		if (!ft_rank)
			FT_POST(fi_tinject(ep->fid, &lap, sizeof(lap), next,
					   0));
		while ((ret = fi_cq_read(ep->rx.fid, &entry, 1)) == -FI_EAGAIN)
			polls++;
		FT_RETURNS(ret, 1);
		FT_EQ(token, lap);
		if (ft_rank)
			FT_POST(fi_tinject(ep->fid, &lap, sizeof(lap), next,
					   0));
	}
	return polls;
}

/* A time slice lasts tens of thousands of polls. */
static void crowded_ring(void)
{
	const int laps = 40;
	struct ft_ep *ep;
	long polls;

	ft_drop_root();
	confine_to_cores((int) ft_arg);
	ep = ft_join(0);
	pass_token(ep, 5);
	polls = pass_token(ep, laps) / laps;
	ft_note("%ld empty polls a lap", polls);
	FT_CHECK(polls < 10000);
}

static const struct ft_case quick[] = {
	{"all_to_all_2", all_to_all, .arg = 22},
	{"all_to_all_64", all_to_all, .ranks = 64, .timeout_s = 120, .arg = 1},
	{"hub_of_256", hub_memory, .ranks = 9, .timeout_s = 120, .arg = 256},
	{"hub_of_1024", hub_memory, .ranks = 9, .timeout_s = 120, .arg = 1024},
	{FT_CASE(no_peer_limit), .ranks = 17, .timeout_s = 120, .arg = 2048},
	{FT_CASE(staggered_start), .ranks = 16},
	{FT_CASE(no_huge_pages), .ranks = 4},
	{"ring_on_one_core", crowded_ring, .ranks = 8, .arg = 1},
	{"ring_on_two_cores", crowded_ring, .ranks = 8, .arg = 2},
};

static int run_full(int argc, char **argv, long rounds)
{
	const struct ft_case full[] = {
		{"all_to_all_256", all_to_all, ft_cma_on_off, .ranks = 256,
		 .timeout_s = 1800, .arg = rounds},
		{"all_to_all_1024", all_to_all, .ranks = 1024,
		 .timeout_s = 7200, .arg = rounds},
	};

	if (rounds > 0)
		return ft_main(argc, argv, full, FT_COUNT(full));
	fprintf(stderr, "SMR_SCALE_ROUNDS must be a positive number\n");
	return EXIT_FAILURE;
}

int main(int argc, char **argv)
{
	const char *rounds = getenv("SMR_SCALE_ROUNDS");

	names = mmap(NULL, (PEERS_MAX + 1) * sizeof(*names),
		     PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	if (names == MAP_FAILED) {
		perror("cannot map the table of names");
		return EXIT_FAILURE;
	}
	if (rounds)
		return run_full(argc, argv, strtol(rounds, NULL, 10));
	return ft_main(argc, argv, quick, FT_COUNT(quick));
}
