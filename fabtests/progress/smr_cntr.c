/* SPDX-License-Identifier: BSD-2-Clause */
/* Counters: what each direction counts, and how a wait on one ends. */
#include <pthread.h>

#include "harness/harness.h"

#define CAPS (FI_MSG | FI_TAGGED | FI_RMA | FI_ATOMIC | FI_RMA_EVENT)
#define DIRECTIONS (FI_SEND | FI_RECV | FI_READ | FI_WRITE | FT_REMOTE)
#define KEY 5
#define FOREVER (-1)

enum {
	INITIATOR,
	TARGET
};

static uint64_t counted[FT_COUNTERS];

/* One more event, here and there, and no other counter may have moved. */
static void expect_counts(struct ft_ep *ep, enum ft_counter here,
			  enum ft_counter there)
{
	counted[ft_rank == INITIATOR ? here : there]++;
	for (int i = 0; i < FT_COUNTERS; i++)
		ft_await_count(ep->cntr[i], counted[i], 0);
	ft_barrier();
	ft_barrier_idle();
}

static void count_atomics(struct ft_ep *ep)
{
	uint64_t one = 1, old;

	if (ft_rank == INITIATOR)
		FT_POST(fi_inject_atomic(ep->fid, &one, 1, TARGET, 0, KEY,
					 FI_UINT64, FI_SUM));
	expect_counts(ep, FT_WRITES, FT_REMOTE_WRITES);
	if (ft_rank == INITIATOR)
		FT_POST(fi_fetch_atomic(ep->fid, &one, 1, NULL, &old, NULL,
					TARGET, 0, KEY, FI_UINT64, FI_SUM,
					NULL));
	expect_counts(ep, FT_READS, FT_REMOTE_READS);
	if (ft_rank == INITIATOR)
		FT_POST(fi_compare_atomic(ep->fid, &one, 1, NULL, &one, NULL,
					  &old, NULL, TARGET, 0, KEY, FI_UINT64,
					  FI_CSWAP, NULL));
	expect_counts(ep, FT_READS, FT_REMOTE_READS);
	if (ft_rank == INITIATOR)
		FT_POST(fi_inject_write(ep->fid, &one, 8, TARGET, 0, KEY));
	expect_counts(ep, FT_WRITES, FT_REMOTE_WRITES);
}

static void every_direction(void)
{
	struct ft_ep *ep = ft_join(.caps = CAPS, .counters = DIRECTIONS);
	void *buf = ft_alloc(FT_LONG);

	ft_register(ep, buf, FT_LONG, FT_REMOTE, KEY);
	ft_barrier();
	FT_EACH_SIZE(len) {
		if (ft_rank == INITIATOR) {
			ft_fill(buf, len, len);
			ft_write(ep, buf, len, TARGET, .key = KEY);
		} else {
			ft_await_count(ep->cntr[FT_REMOTE_WRITES],
				       counted[FT_REMOTE_WRITES] + 1, 0);
			ft_verify(buf, len, len);
		}
		expect_counts(ep, FT_WRITES, FT_REMOTE_WRITES);
		if (ft_rank == INITIATOR)
			ft_read(ep, buf, len, TARGET, .key = KEY);
		expect_counts(ep, FT_READS, FT_REMOTE_READS);
		FT_POST((ft_rank == INITIATOR ? ft_try_send : ft_try_recv)(
			ep, FT_OP(buf, len, !ft_rank, .untagged = len % 2)));
		expect_counts(ep, FT_SENDS, FT_RECVS);
	}
	if (ft_rank == INITIATOR)
		FT_POST(fi_inject(ep->fid, buf, 8, TARGET));
	else
		ft_recv(ep, buf, 8, .untagged = true);
	expect_counts(ep, FT_SENDS, FT_RECVS);
	count_atomics(ep);
}

static void errors_count_apart(void)
{
	struct ft_ep *ep = ft_join(.caps = CAPS, .counters = DIRECTIONS);
	void *buf = ft_alloc(FT_LONG);

	ft_recv(ep, buf, 1);
	ft_send_checked(ep, !ft_rank, 2, 0);
	ft_await_count(ep->cntr[FT_RECVS], 0, 1);
	ft_read(ep, buf, 8, !ft_rank, .key = KEY);
	ft_read(ep, buf, FT_LONG, !ft_rank, .key = KEY);
	ft_await_count(ep->cntr[FT_READS], 0, 2);
	ft_barrier();
	FT_EQ(fi_cntr_read(ep->cntr[FT_REMOTE_READS]), 0);
	ft_await_count(ep->cntr[FT_SENDS], 1, 0);
}

static struct fid_cntr *open_counter(struct ft_ep *ep)
{
	struct fi_cntr_attr attr = {.wait_obj = ft_arg};
	struct fid_cntr *cntr;

	FT_OK(fi_cntr_open(ep->domain, &attr, &cntr, NULL));
	return cntr;
}

static void arithmetic(void)
{
	struct fid_cntr *cntr = open_counter(ft_open(0));
	double start = ft_now_ms();

	FT_OK(fi_cntr_set(cntr, 1ULL << 40));
	FT_OK(fi_cntr_add(cntr, 2));
	FT_OK(fi_cntr_seterr(cntr, 5));
	FT_OK(fi_cntr_adderr(cntr, 1));
	ft_await_count(cntr, (1ULL << 40) + 2, 6);
	FT_OK(fi_cntr_wait(cntr, 1ULL << 40, FOREVER));
	FT_RETURNS(fi_cntr_wait(cntr, 1ULL << 41, 0), -FI_ETIMEDOUT);
	FT_RETURNS(fi_cntr_wait(cntr, 1ULL << 41, 20), -FI_ETIMEDOUT);
	FT_CHECK(ft_now_ms() - start >= 20);
	FT_OK(fi_close(&cntr->fid));
}

static void *add_later(void *cntr)
{
	ft_await_asleep(ft_rank);
	FT_OK(fi_cntr_add(cntr, 1));
	ft_await_asleep(ft_rank);
	FT_OK(fi_cntr_set(cntr, 5));
	return NULL;
}

static void woken_by_another_thread(void)
{
	struct ft_ep *ep = ft_open(.counters = FI_RECV, .wait = ft_arg);
	struct fid_cntr *counters[] = {ep->cntr[FT_RECVS], open_counter(ep)};
	pthread_t thread;

	for (size_t i = 0; i < FT_COUNT(counters); i++) {
		FT_OK(pthread_create(&thread, NULL, add_later, counters[i]));
		FT_OK(fi_cntr_wait(counters[i], 1, FOREVER));
		FT_OK(fi_cntr_wait(counters[i], 5, FOREVER));
		FT_OK(pthread_join(thread, NULL));
	}
	FT_OK(fi_close(&counters[1]->fid));
}

/* Both ranks make no call but to post and to wait on a counter. */
static void wait_drives_transfers(void)
{
	struct ft_ep *ep =
		ft_join(.counters = FI_SEND | FI_RECV, .wait = ft_arg);
	struct fid_cntr *cntr = ep->cntr[ft_rank ? FT_RECVS : FT_SENDS];
	uint64_t count = 0;

	FT_EACH_SIZE(len) {
		void *buf = ft_payload(len, ft_rank);

		if (count % 2 == (uint64_t) ft_rank)
			ft_await_asleep(!ft_rank);
		FT_POST((ft_rank ? ft_try_recv : ft_try_send)(
			ep, FT_OP(buf, len, !ft_rank,
				  ft_rank ? 0 : FI_MATCH_COMPLETE)));
		FT_OK(fi_cntr_wait(cntr, ++count, FOREVER));
		ft_verify(buf, len, 0);
	}
}

static void error_ends_wait(void)
{
	struct ft_ep *ep = ft_meet(
		ft_join(.caps = CAPS, .counters = FI_READ, .wait = ft_arg));
	uint64_t word;

	if (ft_rank == TARGET) {
		ft_barrier_idle();
		ft_await_asleep(!ft_rank);
		return;
	}
	ft_read(ep, &word, sizeof(word), TARGET, .key = KEY);
	ft_barrier_idle();
	FT_RETURNS(fi_cntr_wait(ep->cntr[FT_READS], 1, FOREVER), -FI_EAVAIL);
	ft_await_count(ep->cntr[FT_READS], 0, 1);
}

static void write_each_size(struct ft_ep *ep)
{
	FT_EACH_SIZE(len) {
		void *buf = ft_payload(len, len);

		ft_hear(TARGET, NULL, 0);
		/* Neither another region's writes nor reads are counted. */
		ft_write(ep, buf, len, TARGET, .key = KEY + 1);
		ft_read(ep, ft_alloc(len), len, TARGET, .key = KEY);
		ft_drain(&ep->tx, 2);
		ft_write(ep, buf, len, TARGET, .key = KEY);
		ft_drain(&ep->tx, 1);
	}
}

/* The counter is bound to no endpoint, yet waiting on it serves them. */
static void bound_to_a_region(void)
{
	struct ft_ep *ep = ft_join(.caps = CAPS);
	void *buf = ft_alloc(FT_LONG);
	struct fid_cntr *cntr;
	struct fid_mr *mr;
	uint64_t count = 0;

	if (ft_rank == INITIATOR) {
		write_each_size(ep);
		return;
	}
	cntr = open_counter(ep);
	ft_register(ep, ft_alloc(FT_LONG), FT_LONG, FT_REMOTE, KEY + 1);
	FT_OK(fi_mr_reg(ep->domain, buf, FT_LONG, FT_REMOTE, 0, KEY,
			FI_RMA_EVENT, &mr, NULL));
	FT_OK(fi_mr_bind(mr, &cntr->fid, FI_REMOTE_WRITE));
	FT_OK(fi_mr_enable(mr));
	FT_EACH_SIZE(len) {
		ft_tell(INITIATOR, NULL, 0);
		FT_OK(fi_cntr_wait(cntr, ++count, FOREVER));
		ft_verify(buf, len, len);
	}
	ft_barrier();
	FT_EQ(fi_cntr_read(cntr), count);
	FT_RETURNS(fi_close(&cntr->fid), -FI_EBUSY);
	FT_OK(fi_close(&mr->fid));
	FT_OK(fi_close(&cntr->fid));
}

/* A case for a counter without a wait object, and for one with. */
#define WITH_AND_WITHOUT_WAIT(run, ...)                                 \
	{#run "/none", run, __VA_ARGS__, .arg = FI_WAIT_NONE},          \
	{                                                               \
#run "/unspec", run, __VA_ARGS__, .arg = FI_WAIT_UNSPEC \
	}

static const struct ft_case cases[] = {
	{FT_CASE(every_direction), ft_every_method},
	{FT_CASE(errors_count_apart), ft_cma_on_off},
	WITH_AND_WITHOUT_WAIT(arithmetic, .ranks = 1),
	WITH_AND_WITHOUT_WAIT(woken_by_another_thread, .ranks = 1),
	WITH_AND_WITHOUT_WAIT(wait_drives_transfers, .variants = ft_cma_on_off),
	WITH_AND_WITHOUT_WAIT(error_ends_wait, .ranks = 2),
	WITH_AND_WITHOUT_WAIT(bound_to_a_region, .variants = ft_cma_on_off),
};

FT_MAIN(cases)
