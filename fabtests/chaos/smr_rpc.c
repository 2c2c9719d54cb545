/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Rank 0 is a server whose threads share one endpoint and sleep in epoll. The
 * other ranks start clients, FT_CLIENTS / 2 in all, of which many go in the
 * middle of a call. Only a call whose client said that it would go may fail.
 */
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "harness/child.h"
#include "harness/harness.h"

#define CAPS (FI_MSG | FI_TAGGED | FI_RMA | FI_DIRECTED_RECV)
#define THREADS 4
#define POSTED_REQUESTS 8
#define CALLS_PER_CLIENT 6
#define KEY 1

/* Relaxed: the counts guard no data. */
#define COUNT(word) atomic_fetch_add_explicit(&(word), 1, memory_order_relaxed)
#define LOAD(word) atomic_load_explicit(&(word), memory_order_relaxed)

/* How the bulk data of a call moves. */
enum procedure {
	SERVER_READS,
	SERVER_WRITES,
	CLIENT_SENDS,
	SERVER_SENDS,
	PROCEDURES,
};

enum tag {
	BULK,
	REPLY
};

struct request {
	char client[FT_NAME_SIZE];
	uint64_t seed;
	uint32_t len;
	uint8_t procedure;
	bool abandoned;
};

struct call {
	enum {
		AWAITED,
		MOVING,
		REPLYING
	} state;
	struct request request;
	fi_addr_t client;
	void *bulk;
};

struct totals {
	atomic_long requested, ended, failed;
};

static struct ft_ep *ep;
static int stop_fd;

/* The calls that await a request, kept only to be freed in the end. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct call *posted[POSTED_REQUESTS];

static struct totals *totals(void)
{
	return ft_scratch();
}

static bool flows_to_server(const struct request *request)
{
	return request->procedure == SERVER_READS ||
	       request->procedure == CLIENT_SENDS;
}

static void *make_bulk(const struct request *request, bool filled)
{
	return filled ? ft_payload(request->len, request->seed) :
			ft_alloc(request->len);
}

/* Takes the place of a call that has arrived, or of NULL. */
static void await_request(const struct call *arrived)
{
	struct call *call = calloc(1, sizeof(*call));
	size_t at = 0;

	FT_CHECK(call);
	pthread_mutex_lock(&lock);
	while (posted[at] != arrived)
		at++;
	posted[at] = call;
	pthread_mutex_unlock(&lock);
	FT_OK(fi_recv(ep->fid, &call->request, sizeof(call->request), NULL,
		      FI_ADDR_UNSPEC, call));
}

static void end_call(struct call *call, int err)
{
	if (err && (!call->request.abandoned ||
		    (err != FI_ECONNRESET && err != FI_EHOSTUNREACH)))
		FT_FAIL("procedure %d failed in state %d: %s",
			call->request.procedure, call->state, fi_strerror(err));
	FT_OK(fi_av_remove(ep->av, &call->client, 1, 0));
	ft_free(call->bulk);
	free(call);
	if (err)
		COUNT(totals()->failed);
	COUNT(totals()->ended);
}

static void post(struct call *call,
		 ssize_t (*attempt)(struct ft_ep *, const struct ft_op *),
		 struct ft_op op)
{
	ssize_t ret;

	op.peer = call->client;
	op.context = call;
	ret = FT_RETRY(attempt(ep, &op));
	if (ret)
		end_call(call, (int) -ret);
}

static void begin_call(struct call *call)
{
	static ssize_t (*const movers[])(struct ft_ep *,
					 const struct ft_op *) = {
		ft_try_read,
		ft_try_write,
		ft_try_recv,
		ft_try_send,
	};
	struct request *request = &call->request;

	await_request(call);
	call->state = MOVING;
	call->client = ft_insert(ep, request->client);
	call->bulk = make_bulk(request, !flows_to_server(request));
	post(call, movers[request->procedure],
	     (struct ft_op){call->bulk, request->len, .tag = BULK, .key = KEY,
			    .flags = request->procedure == SERVER_WRITES ?
					     FI_DELIVERY_COMPLETE :
					     0});
}

static void advance(struct call *call, int err)
{
	struct request *request = &call->request;

	if (call->state == AWAITED) {
		FT_OK(-err);
		begin_call(call);
	} else if (err || call->state == REPLYING) {
		end_call(call, err);
	} else {
		ft_verify(call->bulk, request->len, request->seed);
		call->state = REPLYING;
		post(call, ft_try_send,
		     (struct ft_op){&request->seed, sizeof(request->seed),
				    .tag = REPLY});
	}
}

/* Another thread may take the error first. */
static bool serve_one(struct fid_cq *cq)
{
	struct fi_cq_err_entry entry = {0};
	ssize_t ret = fi_cq_read(cq, &entry, 1);

	if (ret == -FI_EAVAIL)
		ret = fi_cq_readerr(cq, &entry, 0);
	if (ret == -FI_EAGAIN)
		return false;
	FT_RETURNS(ret, 1);
	advance(entry.op_context, entry.err);
	return true;
}

static void watch(int epoll, int fd)
{
	struct epoll_event event = {.events = EPOLLIN, .data.fd = fd};

	FT_EQ(epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &event), 0);
}

static void *serve(void *unused)
{
	struct fid *queues[] = {&ep->tx.fid->fid, &ep->rx.fid->fid};
	struct epoll_event event = {.data.fd = -1};
	int fd, ret, epoll = epoll_create1(EPOLL_CLOEXEC);

	ft_drive(ep, true);
	watch(epoll, stop_fd);
	for (size_t i = 0; i < FT_COUNT(queues); i++) {
		FT_OK(fi_control(queues[i], FI_GETWAIT, &fd));
		watch(epoll, fd);
	}
	while (event.data.fd != stop_fd) {
		if (serve_one(ep->tx.fid) || serve_one(ep->rx.fid))
			continue;
		ret = fi_trywait(ep->fabric, queues, FT_COUNT(queues));
		FT_CHECK(!ret || ret == -FI_EAGAIN);
		if (!ret)
			epoll_wait(epoll, &event, 1, -1);
	}
	close(epoll);
	return NULL;
}

static void run_server(const char *name)
{
	pthread_t threads[THREADS];
	struct totals *seen = totals();

	ep = ft_open(.caps = CAPS, .threading = FI_THREAD_SAFE, .name = name,
		     .wait = FI_WAIT_FD);
	stop_fd = eventfd(0, EFD_CLOEXEC);
	for (int i = 0; i < POSTED_REQUESTS; i++)
		await_request(NULL);
	for (int i = 0; i < THREADS; i++)
		FT_EQ(pthread_create(&threads[i], NULL, serve, NULL), 0);
	ft_barrier_idle();
	ft_barrier_idle();
	while (LOAD(seen->ended) < LOAD(seen->requested) ||
	       ft_count_mappings("smr-life") > 1)
		FT_AT(ft_sleep_ms(5));
	eventfd_write(stop_fd, 1);
	for (int i = 0; i < THREADS; i++)
		pthread_join(threads[i], NULL);
	ft_close(ep);
	for (int i = 0; i < POSTED_REQUESTS; i++)
		free(posted[i]);
	printf("  %ld calls, %ld cut short\n", LOAD(seen->ended),
	       LOAD(seen->failed));
	FT_EQ(LOAD(seen->ended), LOAD(seen->requested));
	FT_CHECK(LOAD(seen->failed));
}

static void await_successes(struct ft_cq *cq, int count)
{
	struct fi_cq_tagged_entry entry;

	while (count--)
		FT_RETURNS(fi_cq_sread(cq->fid, &entry, 1, NULL, -1), 1);
}

/* A client that closed would leave the server's receive posted, by design. */
static void abandon(const struct request *request, uint64_t *random)
{
	for (uint64_t polls = ft_random(random) % 4; polls; polls--)
		ft_progress();
	if (request->procedure != CLIENT_SENDS && ft_random(random) % 2)
		ft_close(ep);
	_exit(0);
}

static void make_call(fi_addr_t server, bool abandoned, uint64_t *random)
{
	struct request request = {.seed = ft_random(random),
				  .abandoned = abandoned};
	struct fid_mr *mr;
	uint64_t reply;
	void *bulk;

	memcpy(request.client, ep->name, FT_NAME_SIZE);
	request.procedure = ft_random(random) % PROCEDURES;
	request.len = ft_sizes[1 + ft_random(random) % (FT_SIZES - 1)];
	bulk = make_bulk(&request, flows_to_server(&request));
	mr = ft_register(ep, bulk, request.len, FT_REMOTE, KEY);
	ft_recv(ep, &reply, sizeof(reply), server, .tag = REPLY);
	if (request.procedure == SERVER_SENDS)
		ft_recv(ep, bulk, request.len, server, .tag = BULK);
	FT_POST(fi_inject(ep->fid, &request, sizeof(request), server));
	COUNT(totals()->requested);
	if (request.procedure == CLIENT_SENDS)
		ft_send(ep, bulk, request.len, server, .tag = BULK);
	if (abandoned)
		abandon(&request, random);
	await_successes(&ep->tx, request.procedure == CLIENT_SENDS);
	await_successes(&ep->rx, 1 + (request.procedure == SERVER_SENDS));
	FT_EQ(reply, request.seed);
	ft_verify(bulk, request.len, request.seed);
	FT_OK(fi_close(&mr->fid));
	ep->region_count--;
	ft_free(bulk);
}

static void run_client(long seed)
{
	uint64_t random = seed;
	unsigned last = ft_random(&random) % (2 * CALLS_PER_CLIENT);
	char name[FT_NAME_SIZE];
	fi_addr_t server;

	ep = ft_open(.caps = CAPS, .wait = FI_WAIT_UNSPEC);
	ft_name(name, "server");
	server = ft_insert(ep, name);
	for (unsigned i = 0; i < CALLS_PER_CLIENT; i++)
		make_call(server, i == last, &random);
	ft_close(ep);
}

static void rpc(void)
{
	long clients = ft_setting("FT_CLIENTS", 400) / 2;
	long seed = ft_setting("FT_SEED", 1);
	char name[FT_NAME_SIZE];

	ft_name(name, "server");
	if (!ft_rank) {
		run_server(name);
		return;
	}
	ft_barrier_idle();
	for (long i = ft_rank - 1; i < clients; i += ft_ranks - 1)
		ft_reap(ft_spawn(run_client, seed * clients + i), 0);
}

static const struct ft_case cases[] = {
	{FT_CASE(rpc), .ranks = 5, .variants = ft_cma_on_off, .timeout_s = 120},
};

FT_MAIN(cases)
