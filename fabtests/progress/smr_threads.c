/* SPDX-License-Identifier: BSD-2-Clause */
/* Threads that share an endpoint while others open, insert and close. */
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>

#include "harness/harness.h"

#define CAPS (FI_TAGGED | FI_RMA | FI_ATOMIC | FI_DIRECTED_RECV | FI_SOURCE)
#define WORKERS 4
#define ROUNDS 150
#define CHURNS 20
#define COUNTER_KEY 100
#define SPARE_KEY 200

struct worker {
	pthread_t thread;
	struct ft_ep *ep;
	uint64_t id;
};

/* A completion's context: set, with release, by whichever thread reads it. */
typedef atomic_bool done_flag;

static void reap(struct ft_cq *cq)
{
	struct fi_cq_tagged_entry entries[4];
	ssize_t count = fi_cq_read(cq->fid, entries, FT_COUNT(entries));

	if (count < 0)
		FT_RETURNS(count, -FI_EAGAIN);
	for (ssize_t i = 0; i < count; i++)
		FT_CHECK(!atomic_exchange_explicit(
			(done_flag *) entries[i].op_context, true,
			memory_order_release));
}

static void await_flag(struct ft_ep *ep, done_flag *done)
{
	/* Acquire: pairs with the release in reap(). */
	while (!atomic_exchange_explicit(done, false, memory_order_acquire)) {
		reap(&ep->tx);
		reap(&ep->rx);
		ft_progress();
	}
}

static void use_everything(struct worker *worker, size_t len, uint64_t seed)
{
	struct ft_ep *ep = worker->ep;
	void *out = ft_payload(len, seed), *in = ft_alloc(len);
	uint64_t id = worker->id, one = 1;
	done_flag sent = false, received = false;
	fi_addr_t peer = !ft_rank;

	ft_send(ep, out, len, peer, .tag = id, .context = &sent);
	ft_recv(ep, in, len, peer, .tag = id, .context = &received);
	await_flag(ep, &received);
	await_flag(ep, &sent);
	ft_verify(in, len, seed);

	ft_write(ep, out, len, peer, FI_DELIVERY_COMPLETE, .key = id,
		 .context = &sent);
	await_flag(ep, &sent);
	ft_blank(in, len);
	ft_read(ep, in, len, peer, .key = id, .context = &received);
	FT_POST(fi_atomic(ep->fid, &one, 1, NULL, peer, 0, COUNTER_KEY,
			  FI_UINT64, FI_SUM, &sent));
	await_flag(ep, &received);
	await_flag(ep, &sent);
	ft_verify(in, len, seed);
	ft_free(in);
	ft_free(out);
}

static void *work(void *arg)
{
	struct worker *worker = arg;
	uint64_t random = worker->id;

	ft_drive(worker->ep, true);
	for (int i = 0; i < ROUNDS; i++) {
		uint64_t seed = ft_random(&random);

		use_everything(worker, ft_sizes[seed % (i % 4 ? 6 : FT_SIZES)],
			       seed);
	}
	return NULL;
}

/* Control calls, which are thread-safe under every threading model. */
static void churn(struct ft_ep *ep, int round)
{
	char name[FT_NAME_SIZE], label[] = {(char) ('a' + round), 0};
	struct fid_mr *mr[32];
	fi_addr_t addr;

	ft_name(name, label);
	addr = ft_insert(ep, name);
	for (size_t i = 0; i < FT_COUNT(mr); i++)
		FT_OK(fi_mr_reg(ep->domain, name, sizeof(name), FT_REMOTE, 0,
				SPARE_KEY + i, 0, &mr[i], NULL));
	ft_sleep_ms(1);
	for (size_t i = 0; i < FT_COUNT(mr); i++)
		FT_OK(fi_close(&mr[i]->fid));
	if (round % 2)
		FT_OK(fi_av_remove(ep->av, &addr, 1, 0));
}

static void visit_with_sibling(struct ft_ep *ep)
{
	struct ft_ep *sibling = ft_open(.caps = CAPS, .sibling = ep);
	uint64_t zero = 0;

	FT_POST(fi_atomic(sibling->fid, &zero, 1, NULL, ft_rank, 0, COUNTER_KEY,
			  FI_UINT64, FI_SUM, ep));
	ft_await(&sibling->tx, ep);
	ft_close(sibling);
}

static void stress(enum fi_threading threading, int count)
{
	struct ft_ep *ep = ft_join(.caps = CAPS, .threading = threading,
				   .progress = ft_arg, .counters = FI_RECV,
				   .tx_op_flags = FI_DELIVERY_COMPLETE);
	uint64_t *sum = memset(ft_alloc(sizeof(*sum)), 0, sizeof(*sum));
	struct worker workers[WORKERS];

	ft_register(ep, sum, sizeof(*sum), FT_REMOTE, COUNTER_KEY);
	for (int i = 0; i < count; i++)
		ft_register(ep, ft_alloc(FT_LONG), FT_LONG, FT_REMOTE, i);
	ft_barrier_idle();
	for (int i = 0; i < count; i++) {
		workers[i] = (struct worker){.ep = ep, .id = i};
		FT_OK(pthread_create(&workers[i].thread, NULL, work,
				     &workers[i]));
	}
	for (int i = 0; i < CHURNS; i++) {
		churn(ep, i);
		if (threading == FI_THREAD_SAFE)
			visit_with_sibling(ep);
	}
	/* This thread serves the peer while it waits, if the model allows. */
	if (threading == FI_THREAD_SAFE)
		ft_await_count(ep->cntr[FT_RECVS], count * ROUNDS, 0);
	for (int i = 0; i < count; i++)
		FT_OK(pthread_join(workers[i].thread, NULL));
	ft_barrier();
	ft_await_count(ep->cntr[FT_RECVS], count * ROUNDS, 0);
	/* Relaxed: the barrier has ordered every update before this. */
	FT_EQ(__atomic_load_n(sum, __ATOMIC_RELAXED), count * ROUNDS);
}

static void shared_endpoint(void)
{
	stress(FI_THREAD_SAFE, WORKERS);
}

static void control_calls_beside_one_thread(void)
{
	stress(FI_THREAD_DOMAIN, 1);
}

static pthread_barrier_t opened;
static char names[WORKERS][FT_NAME_SIZE];

static void *pass_around(void *name)
{
	size_t id = ((char *) name - names[0]) / FT_NAME_SIZE;
	struct ft_ep *ep = ft_open(.threading = FI_THREAD_DOMAIN);

	memcpy(name, ep->name, FT_NAME_SIZE);
	pthread_barrier_wait(&opened);
	ft_insert(ep, names[(id + 1) % WORKERS]);
	FT_EACH_SIZE(len) {
		ft_send_checked(ep, 0, len, len);
		ft_recv_checked(ep, FI_ADDR_UNSPEC, len, len);
	}
	ft_close(ep);
	return NULL;
}

static void domain_per_thread(void)
{
	pthread_t threads[WORKERS];

	FT_OK(pthread_barrier_init(&opened, NULL, WORKERS));
	for (int round = 0; round < 5; round++) {
		for (int i = 0; i < WORKERS; i++)
			FT_OK(pthread_create(&threads[i], NULL, pass_around,
					     names[i]));
		for (int i = 0; i < WORKERS; i++)
			FT_OK(pthread_join(threads[i], NULL));
	}
}

static void *sleep_until_error(void *cq)
{
	struct fi_cq_tagged_entry entry;

	FT_RETURNS(fi_cq_sread(cq, &entry, 1, NULL, -1), -FI_EAVAIL);
	return NULL;
}

/* Nothing rings for it, and the reader fell asleep with nothing to wait for. */
static void receive_from_dead_peer_beside_sleeper(void)
{
	struct ft_ep *ep = ft_meet(ft_join(.caps = FI_TAGGED | FI_DIRECTED_RECV,
					   .threading = FI_THREAD_SAFE,
					   .wait = FI_WAIT_UNSPEC));
	pthread_t sleeper;
	char byte;

	if (ft_rank)
		return;
	ft_recv(ep, &byte, 1, 1);
	ft_kill(1);
	ft_await_error(&ep->rx, &byte, FI_ECONNRESET);
	FT_OK(pthread_create(&sleeper, NULL, sleep_until_error, ep->rx.fid));
	ft_sleep_ms(500); /* until no timer of that death is left */
	ft_await_asleep(ft_rank);
	FT_OK(fi_trecv(ep->fid, &byte, 1, NULL, 1, 0, 0, &byte));
	FT_OK(pthread_join(sleeper, NULL));
	ft_await_error(&ep->rx, &byte, FI_ECONNRESET);
}

static const struct ft_case cases[] = {
	{FT_CASE(receive_from_dead_peer_beside_sleeper)},
	{FT_CASE(shared_endpoint), ft_cma_on_off, .arg = FI_PROGRESS_MANUAL},
	{"shared_with_progress_thread", shared_endpoint,
	 .variants = ft_cma_on_off, .arg = FI_PROGRESS_AUTO},
	{FT_CASE(control_calls_beside_one_thread), ft_cma_on_off,
	 .arg = FI_PROGRESS_MANUAL},
	{FT_CASE(domain_per_thread), ft_cma_on_off, .ranks = 1},
};

FT_MAIN(cases)
