/* SPDX-License-Identifier: BSD-2-Clause */
/* Late bindings, wide atomics and fences: what a quick path might leave out. */
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>

#include "harness/heap.h"
#include "harness/numbers.h"

#define TARGET 0
#define INITIATOR 1
#define KEY 7
#define CAPS (FI_TAGGED | FI_RMA | FI_ATOMIC | FI_RMA_EVENT | FI_FENCE)
#define ELEMENTS 32
#define ADDITIONS 20000

static struct fid_cntr *open_counter(struct ft_ep *ep, enum ft_counter slot)
{
	FT_OK(fi_cntr_open(ep->domain, &(struct fi_cntr_attr){0},
			   &ep->cntr[slot], NULL));
	return ep->cntr[slot];
}

/* Three changes and three reads, of the kinds that have a path of their own. */
static void access_target(struct ft_ep *ep, void *buf)
{
	uint64_t one = 1, old;

	ft_barrier();
	for (int i = 0; ft_rank == INITIATOR && i < 2; i++) {
		ft_write(ep, buf, i ? FT_LONG : 8, TARGET, .key = KEY);
		ft_read(ep, buf, i ? FT_LONG : 8, TARGET, .key = KEY);
		ft_drain(&ep->tx, 2);
	}
	if (ft_rank == INITIATOR) {
		FT_POST(fi_fetch_atomic(ep->fid, &one, 1, NULL, &old, NULL,
					TARGET, 0, KEY, FI_UINT64, FI_SUM,
					NULL));
		FT_POST(fi_atomic(ep->fid, &one, 1, NULL, TARGET, 0, KEY,
				  FI_UINT64, FI_SUM, NULL));
		ft_drain(&ep->tx, 2);
	}
	ft_barrier();
}

static void counters_bound_after_use(void)
{
	struct ft_ep *ep = heap_open(ft_join(.caps = CAPS));
	char *buf = ft_arg ? heap_alloc(FT_LONG, 0) : ft_alloc(FT_LONG);
	struct fid_mr *mr = ft_register(ep, buf, FT_LONG, FT_REMOTE, KEY);
	struct fid_cntr *changes = open_counter(ep, FT_SENDS);

	access_target(ep, buf);
	FT_OK(fi_mr_bind(mr, &changes->fid, FI_REMOTE_WRITE));
	access_target(ep, buf);
	ft_await_count(changes, ft_rank == TARGET ? 4 : 0, 0);
}

static void endpoint_counters_bound_after_use(void)
{
	static const uint64_t flags[] = {[FT_READS] = FI_READ,
					 FI_WRITE,
					 FI_REMOTE_READ,
					 FI_REMOTE_WRITE};
	struct ft_ep *ep = heap_open(ft_join(.caps = CAPS));
	char *buf = ft_arg ? heap_alloc(FT_LONG, 0) : ft_alloc(FT_LONG);

	ft_register(ep, buf, FT_LONG, FT_REMOTE, KEY);
	access_target(ep, buf);
	for (int slot = FT_READS; slot < FT_COUNTERS; slot++)
		FT_OK(fi_ep_bind(ep->fid, &open_counter(ep, slot)->fid,
				 flags[slot]));
	access_target(ep, buf);
	for (int slot = FT_READS; slot < FT_COUNTERS; slot++)
		ft_await_count(
			ep->cntr[slot],
			(slot >= FT_REMOTE_READS) == (ft_rank == TARGET) ? 3 :
									   0,
			0);
}

/* The receive was posted, and the quick paths chosen, before the binding. */
static void message_counters_bound_after_use(void)
{
	struct ft_ep *ep = ft_meet(ft_join(.caps = CAPS));
	uint64_t word = 0;

	FT_OK(fi_trecv(ep->fid, &word, sizeof(word), NULL, !ft_rank, 1, 0,
		       &word));
	FT_OK(fi_ep_bind(ep->fid, &open_counter(ep, FT_SENDS)->fid, FI_SEND));
	FT_OK(fi_ep_bind(ep->fid, &open_counter(ep, FT_RECVS)->fid, FI_RECV));
	FT_RETURNS(fi_ep_bind(ep->fid, &ep->av->fid, 0), -FI_EOPBADSTATE);
	ft_barrier();
	FT_POST(fi_tinject(ep->fid, "counted", sizeof(word), !ft_rank, 1));
	ft_drive(ep, false);
	FT_OK(fi_cntr_wait(ep->cntr[FT_RECVS], 1, -1));
	FT_EQ(fi_cntr_read(ep->cntr[FT_SENDS]), 1);
	ft_await(&ep->rx, &word);
}

/* Adds 1 to each element of this rank's own region, and gives the error. */
static int add_ones(struct ft_ep *ep, enum fi_datatype type, size_t offset)
{
	char ones[ELEMENTS * sizeof(ft_number)] = "";
	struct fi_atomic_attr attr;

	FT_OK(fi_query_atomic(ep->domain, type, FI_SUM, &attr, 0));
	for (size_t i = 0; i < ELEMENTS; i++)
		ft_store(type, ones + i * attr.size, 1);
	FT_POST(fi_atomic(ep->fid, ones, ELEMENTS, NULL, ft_rank, offset, KEY,
			  type, FI_SUM, NULL));
	return ft_next(&ep->tx).err;
}

/* Both ranks expose the same memory, and each adds to it as its own target. */
static void two_targets_lose_no_update(void)
{
	struct ft_ep *ep = ft_join(.caps = CAPS);
	char *shared = ft_scratch();

	ft_register(ep, shared, FT_SCRATCH_SIZE, FT_REMOTE, KEY);
	ft_barrier();
	for (int i = 0; i < ADDITIONS; i++)
		FT_EQ(add_ones(ep, ft_arg, 0), 0);
	ft_barrier();
	for (size_t i = 0; i < ELEMENTS; i++)
		FT_CHECK(ft_load(ft_arg, shared + 16 * i) == 2 * ADDITIONS);
}

static void check_unswappable(struct ft_ep *ep, char *buf, int err)
{
	static const char zeros[4096];
	struct fid_mr *mr;
	uint64_t one = 1;

	FT_OK(fi_mr_reg(ep->domain, buf, sizeof(zeros), FT_REMOTE, 0, KEY, 0,
			&mr, NULL));
	FT_EQ(add_ones(ep, FI_LONG_DOUBLE_COMPLEX, 0), err);
	FT_EQ(add_ones(ep, FI_DOUBLE_COMPLEX, 1032), err);
	FT_POST(fi_atomic(ep->fid, &one, 1, NULL, ft_rank, 2052, KEY, FI_UINT64,
			  FI_SUM, &one));
	ft_await_error(&ep->tx, &one, err);
	FT_EQ(!memcmp(buf, zeros, sizeof(zeros)), !!err);
	FT_OK(fi_close(&mr->fid));
}

/* No instruction swaps these, and a lock would not reach the other process. */
static void unswappable_elements_need_private_memory(void)
{
	struct ft_ep *ep;

	ft_keep_warnings();
	ep = heap_open(ft_join(.caps = CAPS));
	check_unswappable(ep, memset(ft_alloc(4096), 0, 4096), 0);
	check_unswappable(ep, memset(heap_alloc(4096, 0), 0, 4096), 0);
	check_unswappable(ep, ft_scratch(), FI_EOPNOTSUPP);
	check_unswappable(ep, heap_alloc(4096, FI_SMR_SHARED), FI_EOPNOTSUPP);
	FT_EQ(ft_warnings("aligned to their size"), 6);
}

static void fence_awaits_earlier_matches(void)
{
	struct ft_ep *ep = ft_meet(ft_join(.caps = CAPS));
	size_t len = ft_arg;
	char *fenced = ft_payload(len, 2);

	if (ft_rank == INITIATOR) {
		ft_send_checked(ep, TARGET, 8, 1);
		ft_send(ep, fenced, len, TARGET, FI_FENCE | FI_MATCH_COMPLETE,
			.tag = 2);
		ft_send_checked(ep, TARGET, 8, 3);
	} else {
		ft_recv_checked(ep, INITIATOR, len, 2);
	}
	ft_barrier();
	ft_expect_none(&ep->tx);
	ft_barrier();
	if (ft_rank == INITIATOR)
		ft_await(&ep->tx, fenced);
	else
		ft_recv_checked(ep, INITIATOR, 8, 1);
}

/* A peer that has mapped the table must follow it as it grows. */
static void keys_made_after_first_access(void)
{
	enum {
		KEYS = 2000
	};
	struct ft_ep *ep = heap_open(ft_join(.caps = CAPS));
	uint64_t *words = heap_alloc(KEYS * sizeof(*words), 0);

	for (uint64_t key = 0; key < KEYS; key++) {
		ft_register(ep, &words[key], sizeof(*words), FT_REMOTE, key);
		if (key % 100)
			continue;
		ft_barrier_idle();
		if (ft_rank == INITIATOR) {
			ft_write(ep, &key, sizeof(key), TARGET, .key = key);
			ft_await(&ep->tx, &key);
		}
		ft_barrier_idle();
		FT_CHECK(ft_rank == INITIATOR || words[key] == key);
	}
}

static const struct ft_case cases[] = {
	{FT_CASE(counters_bound_after_use)},
	{"counters_bound_after_use/heap", counters_bound_after_use, .arg = 1},
	{FT_CASE(endpoint_counters_bound_after_use)},
	{"endpoint_counters_bound_after_use/heap",
	 endpoint_counters_bound_after_use, .arg = 1},
	{FT_CASE(message_counters_bound_after_use)},
	{"two_targets/integer", two_targets_lose_no_update, .arg = FI_UINT128},
	{"two_targets/real", two_targets_lose_no_update, .arg = FI_LONG_DOUBLE},
	{"two_targets/complex", two_targets_lose_no_update,
	 .arg = FI_DOUBLE_COMPLEX},
	{FT_CASE(unswappable_elements_need_private_memory), .ranks = 1},
	{"fence_awaits_earlier_matches/short", fence_awaits_earlier_matches,
	 .arg = 8},
	{"fence_awaits_earlier_matches/pooled", fence_awaits_earlier_matches,
	 .arg = 4000},
	{"fence_awaits_earlier_matches/long", fence_awaits_earlier_matches,
	 .arg = FT_LONG},
	{FT_CASE(keys_made_after_first_access)},
};

FT_MAIN(cases)
