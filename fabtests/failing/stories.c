/* SPDX-License-Identifier: BSD-2-Clause */
#include "stories.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "harness/connection.h"
#include "harness/heap.h"
#include "persist.h"

#define KEY 1
#define LEN ((size_t) 20000)
#define RECORDS 4
#define CONTEXTS 2
#define RX_CTX_BITS 1

static void enable(struct ft_ep *ep)
{
	size_t len = FT_NAME_SIZE;

	PERSIST(fi_enable(ep->fid));
	FT_OK(fi_getname(&ep->fid->fid, ep->name, &len));
}

static void give(struct ft_ep *ep, fi_addr_t peer, void *buf, size_t len)
{
	ft_fill(buf, len, len);
	PERSIST(ft_try_send(ep, FT_OP(buf, len, peer)));
	ft_await(&ep->tx, buf);
}

static void take(struct ft_ep *ep, void *buf, size_t len)
{
	ft_blank(buf, len);
	PERSIST(ft_try_recv(ep, FT_OP(buf, len, FI_ADDR_UNSPEC)));
	ft_expect(&ep->rx, .context = buf, .len = len);
	ft_verify(buf, len, len);
}

static void pass(struct ft_ep *from, fi_addr_t peer, struct ft_ep *to)
{
	static char buf[LEN];

	give(from, peer, buf, LEN);
	take(to, buf, LEN);
}

static void check_and_free(void *buf, size_t len)
{
	FT_EQ(len, LEN);
	ft_verify(buf, LEN, 1);
	FT_OK(HEAP(free, buf));
}

static void share_buffer(void)
{
	char name[FI_SMR_NAME_MAX + 1];
	struct fi_smr_handle handle;
	void *buf, *copy;
	size_t len = LEN;
	int fd;

	snprintf(name, sizeof(name), "failing calls %d", (int) getpid());
	PERSIST(HEAP(open_name, name, FI_SMR_CREATE, &buf, &len));
	ft_fill(buf, LEN, 1);
	FT_OK(HEAP(export_handle, buf, &handle));
	PERSIST(HEAP(import_handle, &handle, 0, &copy, &len));
	check_and_free(copy, len);
	PERSIST(HEAP(unlink_name, name));
	PERSIST(HEAP(export_name, buf, name));
	PERSIST(HEAP(export_fd, buf, &fd));
	check_and_free(buf, len);
	PERSIST(HEAP(import_fd, fd, 0, &copy, &len));
	check_and_free(copy, len);
	close(fd);
}

static void access_heap(struct ft_ep *ep, fi_addr_t peer, uint64_t *word)
{
	uint64_t value = 5, found;
	struct fid_mr *mr;

	PERSIST(fi_mr_reg(ep->domain, word, sizeof(*word), FT_REMOTE, 0, KEY, 0,
			  &mr, NULL));
	PERSIST(ft_try_write(ep,
			     FT_OP(&value, sizeof(value), peer, .key = KEY)));
	ft_await(&ep->tx, &value);
	PERSIST(fi_fetch_atomic(ep->fid, &value, 1, NULL, &found, NULL, peer, 0,
				KEY, FI_UINT64, FI_SUM, &found));
	ft_await(&ep->tx, &found);
	FT_CHECK(found == 5 && *word == 10);
	FT_OK(fi_close(&mr->fid));
}

void story_heap(void (*arm)(void))
{
	struct ft_ep *ep =
		heap_open(ft_open(.caps = FI_TAGGED | FI_RMA | FI_ATOMIC,
				  .disabled = true));
	void *out, *in;
	fi_addr_t self;

	arm();
	enable(ep);
	self = persist_insert(ep->av, ep->name);
	PERSIST(HEAP(alloc, 1, 0, 0, &out));
	PERSIST(HEAP(realloc, LEN, 0, &out));
	PERSIST(HEAP(alloc, LEN, 2 * MIB, FI_SMR_HUGE, &in));
	PERSIST(ft_try_recv(ep, FT_OP(in, LEN, FI_ADDR_UNSPEC)));
	give(ep, self, out, LEN);
	ft_await(&ep->rx, in);
	ft_verify(in, LEN, LEN);
	access_heap(ep, self, in);
	FT_OK(HEAP(free, out));
	FT_OK(HEAP(free, in));
	share_buffer();
	FT_EQ(heap_stats().segments, 0);
	FT_EQ(heap_stats().buffers, 0);
	ft_close(ep);
}

static struct fi_smr_journal_ops *journal;

static void restore(struct ft_ep *ep, const struct fi_smr_run *runs,
		    size_t count)
{
	ft_name(ep->name, "receiver");
	FT_OK(fi_open_ops(&ep->fid->fid, FI_SMR_JOURNAL_OPS, 0,
			  (void **) &journal, NULL));
	PERSIST(fi_setname(&ep->fid->fid, ep->name, FT_NAME_SIZE));
	PERSIST(journal->restore(ep->fid, runs, count));
	enable(ep);
}

/* Gives how many runs there are; 0 if the position was lost. */
static size_t checkpoint(struct ft_ep *ep, struct fi_smr_run *run)
{
	size_t count = 1;
	int ret = journal->position(ep->fid, run, &count);

	if (ret == -FI_ENOMEM) {
		persist_tolerate(ret, "position");
		return 0;
	}
	FT_OK(ret);
	FT_CHECK(count == 1 && run->end == RECORDS / 2);
	FT_OK(journal->trim(ep->fid, run, count));
	return count;
}

void story_journal(void (*arm)(void))
{
	static const size_t sizes[RECORDS] = {LEN, 8, LEN + 1, 2000};
	struct ft_ep *sender = ft_open(.disabled = true);
	struct ft_ep *first = ft_open(.disabled = true);
	struct ft_ep *second = ft_open(.disabled = true);
	static char buf[LEN + 1];
	struct fi_smr_run run;
	fi_addr_t receiver;
	size_t count;

	arm();
	enable(sender);
	restore(first, NULL, 0);
	receiver = persist_insert(sender->av, first->name);
	for (int i = 0; i < RECORDS; i++)
		give(sender, receiver, buf, sizes[i]);
	for (int i = 0; i < RECORDS / 2; i++)
		take(first, buf, sizes[i]);
	count = checkpoint(first, &run);
	ft_close(first);
	restore(second, &run, count);
	/* This spares the sender a wait for its tick, and must come last. */
	PERSIST(fi_tinject(sender->fid, NULL, 0, receiver, 0));
	for (int i = count ? RECORDS / 2 : 0; i < RECORDS; i++)
		take(second, buf, sizes[i]);
	take(second, buf, 0);
	ft_close(second);
	ft_close(sender);
}

/* Takes over the info. */
static struct ft_ep *open_connectable(struct ft_ep *home, struct fi_info *info)
{
	struct ft_ep *ep = calloc(1, sizeof(*ep));
	struct fi_eq_attr attr = {.wait_obj = FI_WAIT_FD};

	FT_CHECK(ep && info);
	ep->info = info;
	ep->domain = home->domain;
	PERSIST(fi_endpoint(ep->domain, info, &ep->fid, NULL));
	PERSIST(fi_eq_open(home->fabric, &attr, &ep->eq, NULL));
	PERSIST(fi_ep_bind(ep->fid, &ep->eq->fid, 0));
	persist_open_queue(ep, FI_TRANSMIT);
	persist_open_queue(ep, FI_RECV);
	return ep;
}

/* Either end may fail, but it must say so. */
static bool is_connected(struct ft_ep *ep)
{
	struct ft_event event;

	while (!FT_AT(ft_event_take(ep->eq, &event, -1)))
		;
	FT_CHECK(event.err || event.type == FI_CONNECTED);
	return !event.err;
}

static bool serve(struct ft_ep *home, struct fi_info *request,
		  struct ft_ep *client)
{
	struct ft_ep *server = open_connectable(home, request);
	bool connected;

	PERSIST(fi_accept(server->fid, NULL, 0));
	connected = is_connected(server);
	connected &= is_connected(client);
	if (connected) {
		ft_drive(server, true);
		ft_drive(client, true);
		pass(client, 0, server);
		pass(server, 0, client);
		FT_OK(fi_shutdown(client->fid, 0));
		ft_await_event(server->eq, FI_SHUTDOWN);
	}
	ft_close(server);
	return connected;
}

static int try_connection(struct ft_ep *home)
{
	struct ft_ep *client = open_connectable(home, fi_dupinfo(home->info));
	struct ft_event event;
	bool connected;

	PERSIST(fi_connect(client->fid, home->name, NULL, 0));
	while (!FT_AT(ft_event_take(home->eq, &event, 1)) &&
	       !ft_event_take(client->eq, &event, 0))
		;
	FT_CHECK(event.err || event.type == FI_CONNREQ);
	connected = !event.err && serve(home, event.info, client);
	ft_close(client);
	return connected ? 0 : -FI_ECONNREFUSED;
}

void story_connection(void (*arm)(void))
{
	struct ft_ep *home =
		persist_open_domain((struct ft_options){.type = FI_EP_MSG});
	struct fi_eq_attr attr = {.wait_obj = FI_WAIT_FD};
	size_t len = FT_NAME_SIZE;
	struct fid_pep *pep;

	arm();
	PERSIST(fi_eq_open(home->fabric, &attr, &home->eq, NULL));
	PERSIST(fi_passive_ep(home->fabric, home->info, &pep, NULL));
	PERSIST(fi_pep_bind(pep, &home->eq->fid, 0));
	PERSIST(fi_listen(pep));
	FT_OK(fi_getname(&pep->fid, home->name, &len));
	PERSIST(try_connection(home));
	FT_OK(fi_close(&pep->fid));
	ft_close(home);
}

static struct ft_ep *open_context(struct ft_ep *home, int index,
				  uint64_t direction)
{
	struct ft_ep *ep = calloc(1, sizeof(*ep));

	FT_CHECK(ep);
	ep->domain = home->domain;
	PERSIST(direction == FI_RECV ?
			fi_rx_context(home->fid, index, NULL, &ep->fid, NULL) :
			fi_tx_context(home->fid, index, NULL, &ep->fid, NULL));
	persist_open_queue(ep, direction);
	enable(ep);
	ft_drive(ep, true);
	return ep;
}

/* The second to open it is handed it by the first. */
static void open_shared_vector(struct ft_ep *home, struct fid_av **av)
{
	char name[FT_NAME_SIZE];
	struct fi_av_attr attr = {.name = name, .rx_ctx_bits = RX_CTX_BITS};
	struct fid_av *creator;

	ft_name(name, "vector");
	PERSIST(fi_av_open(home->domain, &attr, &creator, NULL));
	PERSIST(fi_av_open(home->domain, &attr, av, NULL));
	FT_OK(fi_close(&creator->fid));
}

void story_scalable(void (*arm)(void))
{
	struct ft_ep *home = persist_open_domain((struct ft_options){
		.caps = FI_TAGGED | FI_NAMED_RX_CTX | FI_SHARED_AV});
	struct ft_ep *tx[CONTEXTS], *rx[CONTEXTS];
	fi_addr_t self;

	home->info->ep_attr->tx_ctx_cnt = CONTEXTS;
	home->info->ep_attr->rx_ctx_cnt = CONTEXTS;
	FT_OK(fi_close(&home->av->fid));
	arm();
	open_shared_vector(home, &home->av);
	PERSIST(fi_scalable_ep(home->domain, home->info, &home->fid, NULL));
	PERSIST(fi_scalable_ep_bind(home->fid, &home->av->fid, 0));
	for (int index = 0; index < CONTEXTS; index++) {
		tx[index] = open_context(home, index, FI_TRANSMIT);
		rx[index] = open_context(home, index, FI_RECV);
	}
	enable(home);
	self = persist_insert(home->av, home->name);
	for (int index = 0; index < CONTEXTS; index++)
		pass(tx[!index], fi_rx_addr(self, index, RX_CTX_BITS),
		     rx[index]);
	for (int index = 0; index < CONTEXTS; index++) {
		ft_close(tx[index]);
		ft_close(rx[index]);
	}
	ft_close(home);
}
