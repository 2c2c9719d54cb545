/* SPDX-License-Identifier: BSD-2-Clause */
/* FI_EP_MSG. Rank 0 listens, and rank 1 connects. */
#include <poll.h>
#include <rdma/fi_trigger.h>
#include <signal.h>
#include <string.h>

#include "harness/child.h"
#include "harness/connection.h"
#include "harness/harness.h"
#include "harness/observe.h"

#define CAPS \
	(FI_MSG | FI_TAGGED | FI_RMA | FI_ATOMIC | FI_MULTI_RECV | FI_TRIGGER)
#define JUNK_ADDR 0x7654321
#define KEY 7

static struct ft_listener listener;

/* Collective: gives rank 1 an endpoint, and both the listener's name. */
static struct ft_ep *meet_listener(void)
{
	if (!ft_rank) {
		FT_OK(ft_listener_open(&listener,
				       (struct ft_options){.caps = CAPS}));
		ft_tell(1, listener.name, FT_NAME_SIZE);
		return NULL;
	}
	ft_hear(0, listener.name, FT_NAME_SIZE);
	return ft_open(.type = FI_EP_MSG, .caps = CAPS, .disabled = true,
		       .threading = FI_THREAD_DOMAIN);
}

static struct ft_ep *take_request(void)
{
	struct ft_event request = ft_await_event(listener.eq, FI_CONNREQ);

	FT_CHECK(request.fid == &listener.pep->fid);
	return ft_open(.info = request.info, .disabled = true);
}

static struct ft_ep *establish(struct ft_ep *ep)
{
	if (ft_rank) {
		FT_OK(fi_connect(ep->fid, listener.name, NULL, 0));
	} else {
		ep = take_request();
		ft_listener_close(&listener);
		FT_OK(fi_accept(ep->fid, NULL, 0));
	}
	FT_CHECK(ft_await_event(ep->eq, FI_CONNECTED).fid == &ep->fid->fid);
	return ep;
}

static struct ft_ep *connect_ranks(void)
{
	return establish(meet_listener());
}

static void messages(void)
{
	static const fi_addr_t ignored[] = {0, FI_ADDR_UNSPEC, JUNK_ADDR};
	struct ft_ep *ep = connect_ranks();

	FT_EACH_SIZE(len)
		for (size_t i = 0; i < 2 * FT_COUNT(ignored); i++) {
			if (i % 2 == (size_t) ft_rank)
				ft_send_checked(ep, ignored[i / 2], len, i);
			else
				ft_recv_checked(ep, ignored[i / 2], len, i);
		}
}

/* The calls that have a quick path, often enough for it to open. */
static void short_calls(void)
{
	struct ft_ep *ep = connect_ranks();
	struct fid_ep *fid = ep->fid;

	for (uint64_t n = 1, got; ft_rank && n <= 400; n++) {
		ft_recv(ep, &got, 8, .tag = n % 8 < 4 ? 0 : n,
			.untagged = n % 8 < 4);
		ft_expect(&ep->rx, .context = &got, .data = n % 2 ? n : 0);
		FT_EQ(got, n);
	}
	for (uint64_t n = 1, to = JUNK_ADDR; !ft_rank && n <= 400; n++) {
		/* clang-format off */
		switch (n % 8) {
		case 0: FT_POST(fi_inject(fid, &n, 8, to)); break;
		case 1: FT_POST(fi_injectdata(fid, &n, 8, n, to)); break;
		case 2: FT_POST(fi_send(fid, &n, 8, NULL, to, ep)); break;
		case 3: FT_POST(fi_senddata(fid, &n, 8, NULL, n, to, ep)); break;
		case 4: FT_POST(fi_tinject(fid, &n, 8, to, n)); break;
		case 5: FT_POST(fi_tinjectdata(fid, &n, 8, n, to, n)); break;
		case 6: FT_POST(fi_tsend(fid, &n, 8, NULL, to, n, ep)); break;
		default: FT_POST(fi_tsenddata(fid, &n, 8, NULL, n, to, n, ep));
		}
		/* clang-format on */
		if (n % 4 >= 2)
			ft_await(&ep->tx, ep);
	}
}

static void multi_recv(void)
{
	struct ft_ep *ep = connect_ranks();
	char *buf = ft_rank ? ft_payload(200, 1) : ft_alloc(400);

	if (!ft_rank)
		ft_recv(ep, buf, 400, .flags = FI_MULTI_RECV, .untagged = true);
	for (size_t at = 0; at < 400; at += 200) {
		if (ft_rank) {
			ft_send(ep, buf, 200, .untagged = true);
			ft_await(&ep->tx, buf);
		} else {
			ft_expect(&ep->rx, .context = buf, .buf = buf + at);
			ft_verify(buf + at, 200, 1);
		}
	}
}

static void accesses(void)
{
	struct ft_ep *ep = connect_ranks();
	void *target = ft_alloc(FT_LONG), *back = ft_alloc(FT_LONG);
	void *out = ft_payload(FT_LONG, ft_rank);
	uint64_t word = 40, two = 2, was = 0;

	ft_register(ep, target, FT_LONG, FT_REMOTE, KEY);
	ft_register(ep, &word, sizeof(word), FT_REMOTE, KEY + 1);
	ft_barrier();
	ft_write(ep, out, FT_LONG, JUNK_ADDR, .key = KEY);
	ft_await(&ep->tx, out);
	ft_read(ep, back, FT_LONG, FI_ADDR_UNSPEC, .key = KEY);
	ft_await(&ep->tx, back);
	FT_POST(fi_fetch_atomic(ep->fid, &two, 1, NULL, &was, NULL, JUNK_ADDR,
				0, KEY + 1, FI_UINT64, FI_SUM, &was));
	ft_await(&ep->tx, &was);
	ft_barrier();
	ft_verify(target, FT_LONG, !ft_rank);
	ft_verify(back, FT_LONG, ft_rank);
	FT_CHECK(was == 40 && word == 42);
}

static void check_data(const struct ft_event *event, size_t len, uint64_t seed)
{
	FT_EQ(event->len, len);
	ft_verify(event->data, len, seed);
}

static void check_peer(struct ft_ep *ep)
{
	char names[2][FT_NAME_SIZE], peer[FT_NAME_SIZE];
	size_t len = FT_NAME_SIZE;

	FT_OK(fi_getname(&ep->fid->fid, peer, &len));
	ft_allgather(peer, names, FT_NAME_SIZE);
	FT_OK(fi_getpeer(ep->fid, peer, &len));
	FT_CHECK(!strcmp(peer, names[!ft_rank]));
	FT_CHECK(!strcmp(names[0], listener.name));
}

static void connection_data(void)
{
	struct ft_ep *ep = meet_listener();
	char *data = ft_payload(FT_CM_DATA_MAX + 1, ft_rank);
	size_t most, len = sizeof(most);
	struct ft_event event;

	FT_OK(fi_getopt(ft_rank ? &ep->fid->fid : &listener.pep->fid,
			FI_OPT_ENDPOINT, FI_OPT_CM_DATA_SIZE, &most, &len));
	FT_EQ(most, FT_CM_DATA_MAX);
	if (ft_rank) {
		FT_RETURNS(fi_connect(ep->fid, listener.name, data, most + 1),
			   -FI_EINVAL);
		FT_OK(fi_connect(ep->fid, listener.name, data, most));
	} else {
		event = ft_await_event(listener.eq, FI_CONNREQ);
		check_data(&event, most, 1);
		ep = ft_open(.info = event.info);
		FT_RETURNS(fi_accept(ep->fid, data, most + 1), -FI_EINVAL);
		FT_OK(fi_accept(ep->fid, data, 9));
		ft_listener_close(&listener);
	}
	event = ft_await_event(ep->eq, FI_CONNECTED);
	check_data(&event, ft_rank ? 9 : 0, 0);
	check_peer(ep);
}

/* A reader gets as much of the data as it has room for. */
static void short_event_buffer(void)
{
	struct ft_ep *ep = ft_open(.type = FI_EP_MSG);
	size_t head = sizeof(struct fi_eq_cm_entry);
	struct fi_eq_cm_entry *entry = ft_alloc(head + 8);
	uint32_t type;

	FT_OK(ft_listener_open(&listener, (struct ft_options){0}));
	FT_OK(fi_connect(ep->fid, listener.name, ft_payload(100, 1), 100));
	FT_RETURNS(fi_eq_sread(listener.eq, &type, entry, head - 1, -1, 0),
		   -FI_ETOOSMALL);
	FT_RETURNS(fi_eq_read(listener.eq, &type, entry, head + 8, 0),
		   head + 8);
	FT_EQ(type, FI_CONNREQ);
	ft_verify(entry->data, 8, 1);
	FT_OK(fi_close(entry->info->handle));
	fi_freeinfo(entry->info);
	ft_await_failure(ep->eq, FI_ECONNREFUSED);
	ft_listener_close(&listener);
}

static void reject(void)
{
	struct ft_ep *ep = meet_listener();
	char *data = ft_payload(FT_CM_DATA_MAX + 1, 3);
	struct ft_event event;
	struct fid *handle;

	if (ft_rank) {
		FT_OK(fi_connect(ep->fid, listener.name, NULL, 0));
		event = ft_await_failure(ep->eq, FI_ECONNREFUSED);
		FT_CHECK(event.fid == &ep->fid->fid);
		check_data(&event, 100, 3);
		return;
	}
	event = ft_await_event(listener.eq, FI_CONNREQ);
	handle = event.info->handle;
	FT_RETURNS(fi_reject(listener.pep, handle, data, FT_CM_DATA_MAX + 1),
		   -FI_EINVAL);
	FT_OK(fi_reject(listener.pep, handle, data, 100));
	FT_RETURNS(fi_reject(listener.pep, handle, NULL, 0), -FI_EINVAL);
	fi_freeinfo(event.info);
	ft_listener_close(&listener);
}

enum ending {
	SHUTS_DOWN,
	CLOSES,
	DIES
};

static void die(void)
{
	ft_allow_death(ft_rank);
	raise(SIGKILL);
}

static void listener_goes(void)
{
	struct ft_ep *ep = meet_listener(), *other;
	struct ft_event event;
	struct fid_ep *late;

	if (ft_rank) {
		FT_OK(fi_connect(ep->fid, listener.name, NULL, 0));
		ft_await_failure(ep->eq, FI_ECONNREFUSED);
		return;
	}
	event = ft_await_event(listener.eq, FI_CONNREQ);
	if (ft_arg == DIES)
		die();
	ft_listener_close(&listener);
	other = ft_open(0);
	FT_RETURNS(fi_endpoint(other->domain, event.info, &late, NULL),
		   -FI_EINVAL);
	fi_freeinfo(event.info);
}

static void caller_goes(void)
{
	struct ft_ep *ep = meet_listener();

	if (ft_rank) {
		FT_OK(fi_connect(ep->fid, listener.name, NULL, 0));
		if (ft_arg == DIES)
			die();
		FT_OK(fi_shutdown(ep->fid, 0));
		ft_await_failure(ep->eq, FI_ECANCELED);
		ft_barrier();
		return;
	}
	ep = take_request();
	ft_listener_close(&listener);
	if (ft_arg == DIES)
		ft_await_exit(1);
	ft_barrier();
	FT_OK(fi_accept(ep->fid, NULL, 0));
	ft_await_failure(ep->eq, FI_ECONNABORTED);
}

static void out_of_turn(void)
{
	struct ft_ep *ep = meet_listener();
	uint64_t word = 5, got = 0;
	size_t len = 0;

	if (ft_rank) {
		FT_RETURNS(fi_getpeer(ep->fid, NULL, &len), -FI_ENOTCONN);
		FT_RETURNS(fi_accept(ep->fid, NULL, 0), -FI_EOPBADSTATE);
		FT_RETURNS(fi_shutdown(ep->fid, 0), -FI_ENOTCONN);
		FT_OK(fi_connect(ep->fid, listener.name, NULL, 0));
	} else {
		ep = take_request();
		FT_RETURNS(fi_connect(ep->fid, listener.name, NULL, 0),
			   -FI_EOPBADSTATE);
		FT_OK(fi_enable(ep->fid));
		ft_listener_close(&listener);
	}
	FT_RETURNS(fi_inject(ep->fid, &word, 8, 0), -FI_ENOTCONN);
	FT_RETURNS(fi_inject_write(ep->fid, &word, 8, 0, 0, KEY), -FI_ENOTCONN);
	ft_recv(ep, &got, 8, .untagged = true);
	ft_barrier();
	if (!ft_rank)
		FT_OK(fi_accept(ep->fid, NULL, 0));
	ft_await_event(ep->eq, FI_CONNECTED);
	FT_POST(fi_inject(ep->fid, &word, 8, 0));
	ft_await(&ep->rx, &got);
	FT_EQ(got, word);
}

static void sleep_on_descriptor(struct ft_ep *ep)
{
	struct pollfd ready = {.events = POLLIN};
	struct fid *eq = &ep->eq->fid;

	FT_OK(fi_control(eq, FI_GETWAIT, &ready.fd));
	FT_OK(fi_trywait(ep->fabric, &eq, 1));
	ft_barrier_idle();
	FT_EQ(poll(&ready, 1, -1), 1);
}

/* What was sent before the end can be received after its event. */
static void peer_ends(void)
{
	struct ft_ep *ep = connect_ranks();
	char never;

	/* This opens the quick path, which must be shut by the event. */
	if (ft_rank)
		ft_await_flush(ep);
	else
		ft_flush(ep, 0);
	if (ft_rank) {
		ft_barrier_idle();
		ft_send_checked(ep, 0, 200, 1);
		if (ft_arg == DIES)
			die();
		if (ft_arg == SHUTS_DOWN)
			FT_OK(fi_shutdown(ep->fid, 0));
		else
			ft_close(ep);
		return;
	}
	ft_recv(ep, &never, 1, .tag = 2);
	sleep_on_descriptor(ep);
	FT_CHECK(ft_await_event(ep->eq, FI_SHUTDOWN).fid == &ep->fid->fid);
	FT_RETURNS(fi_inject(ep->fid, "", 0, 0), -FI_ENOTCONN);
	ft_recv_checked(ep, 0, 200, 1);
	if (ft_arg != DIES)
		FT_OK(fi_shutdown(ep->fid, 0));
	ft_await_error(&ep->rx, &never,
		       ft_arg == DIES ? FI_ECONNRESET : FI_ECANCELED);
}

/* Cancellations are in the queues when fi_shutdown returns. */
static void shutdown_cancels(void)
{
	struct ft_ep *ep = connect_ranks();
	void *out = ft_payload(FT_LONG, 1);
	struct ft_done done;
	char never;

	if (ft_rank) {
		ft_await_event(ep->eq, FI_SHUTDOWN);
		FT_OK(fi_shutdown(ep->fid, 0));
		return;
	}
	ft_send(ep, out, FT_LONG, .flags = FI_MATCH_COMPLETE);
	ft_recv(ep, &never, 1);
	FT_RETURNS(fi_shutdown(ep->fid, 1), -FI_EBADFLAGS);
	FT_OK(fi_shutdown(ep->fid, 0));
	FT_CHECK(ft_poll(&ep->tx, &done) && done.err == FI_ECANCELED);
	FT_CHECK(ft_poll(&ep->rx, &done) && done.err == FI_ECANCELED);
	FT_RETURNS(fi_inject(ep->fid, "", 0, 0), -FI_ENOTCONN);
	FT_RETURNS(fi_recv(ep->fid, &never, 1, NULL, 0, NULL), -FI_ENOTCONN);
	ft_await_event(ep->eq, FI_SHUTDOWN);
}

/* The peer's endpoint is still open, but must not be called again. */
static void trigger_after_the_end(void)
{
	struct ft_ep *ep = connect_ranks();
	struct fi_triggered_context context = {FI_TRIGGER_THRESHOLD};
	struct fid_cntr *cntr;

	if (ft_rank) {
		ft_barrier();
		FT_OK(fi_shutdown(ep->fid, 0));
		return;
	}
	FT_OK(fi_cntr_open(ep->domain, NULL, &cntr, NULL));
	context.trigger.threshold = (struct fi_trigger_threshold){cntr, 1};
	ft_send(ep, NULL, 0, .flags = FI_TRIGGER, .context = &context);
	ft_barrier();
	ft_await_event(ep->eq, FI_SHUTDOWN);
	FT_OK(fi_cntr_add(cntr, 1));
	ft_await_error(&ep->tx, &context, FI_ENOTCONN);
	FT_OK(fi_close(&cntr->fid));
}

/* Rank 2 names a connected endpoint before and after the connection. */
static void stranger_is_refused(void)
{
	struct ft_ep *ep = ft_rank == 2 ? ft_open(0) : meet_listener();
	char name[FT_NAME_SIZE], got = 0;

	if (ft_rank == 1) {
		FT_OK(fi_enable(ep->fid));
		FT_OK(fi_getname(&ep->fid->fid, name, &(size_t){sizeof(name)}));
		ft_tell(2, name, sizeof(name));
		ft_recv(ep, &got, 1, .untagged = true);
	} else if (ft_rank == 2) {
		ft_hear(1, name, sizeof(name));
		ft_insert(ep, name);
		FT_RETURNS(FT_RETRY(fi_inject(ep->fid, "s", 1, 0)),
			   -FI_EHOSTUNREACH);
	}
	ft_barrier();
	if (ft_rank < 2)
		ep = establish(ep);
	ft_barrier();
	if (ft_rank == 2) {
		FT_RETURNS(FT_RETRY(fi_inject(ep->fid, "s", 1, 0)),
			   -FI_EHOSTUNREACH);
		die();
	}
	ft_await_exit(2);
	if (!ft_rank) {
		FT_POST(fi_inject(ep->fid, "p", 1, 0));
		return;
	}
	ft_await(&ep->rx, &got);
	FT_EQ(got, 'p');
}

/* No event may name an endpoint that is gone. */
static void close_takes_events(void)
{
	struct ft_ep *ep = ft_open(.type = FI_EP_MSG);
	size_t descriptors = ft_open_fds();
	struct ft_ep *accepted;
	struct ft_event event;

	FT_OK(ft_listener_open(&listener, (struct ft_options){0}));
	FT_OK(fi_connect(ep->fid, listener.name, NULL, 0));
	accepted = take_request();
	FT_OK(fi_accept(accepted->fid, NULL, 0));
	FT_OK(fi_close(&accepted->fid->fid));
	accepted->fid = NULL;
	FT_CHECK(!ft_event_take(accepted->eq, &event, 0));
	ft_await_event(ep->eq, FI_CONNECTED);
	ft_await_event(ep->eq, FI_SHUTDOWN);
	ft_close(accepted);
	ft_listener_close(&listener);
	FT_EQ(ft_open_fds(), descriptors + 1);
}

static const struct ft_case cases[] = {
	{FT_CASE(messages), .variants = ft_cma_on_off},
	{FT_CASE(short_calls)},
	{FT_CASE(multi_recv)},
	{FT_CASE(accesses), .variants = ft_cma_on_off},
	{FT_CASE(connection_data)},
	{FT_CASE(short_event_buffer), .ranks = 1},
	{FT_CASE(reject)},
	{"listener_closes", listener_goes, .arg = CLOSES},
	{"listener_dies", listener_goes, .arg = DIES},
	{"caller_gives_up", caller_goes, .arg = SHUTS_DOWN},
	{"caller_dies", caller_goes, .arg = DIES},
	{FT_CASE(out_of_turn)},
	{"peer_shuts_down", peer_ends, .arg = SHUTS_DOWN},
	{"peer_closes", peer_ends, .arg = CLOSES},
	{"peer_dies", peer_ends, .arg = DIES},
	{FT_CASE(shutdown_cancels)},
	{FT_CASE(trigger_after_the_end)},
	{FT_CASE(stranger_is_refused), .ranks = 3},
	{FT_CASE(close_takes_events), .ranks = 1},
};

FT_MAIN(cases)
