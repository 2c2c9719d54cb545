/* SPDX-License-Identifier: BSD-2-Clause */
/* Shared contexts and scalable endpoints. */
#include <pthread.h>
#include <rdma/fi_ext_smr.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "harness/harness.h"

#define CAPS (FI_TAGGED | FI_MSG | FI_RMA)
#define MEMBERS 3
#define CONTEXTS 3
#define RX_CTX_BITS 2
#define KEY 7

/* Endpoints that share both contexts, and a front for posting receives. */
struct group {
	struct fid_stx *stx;
	struct ft_ep srx;
	struct ft_ep *members[MEMBERS];
};

static void open_group(struct group *group, struct ft_ep *home)
{
	FT_OK(fi_stx_context(home->domain, NULL, &group->stx, NULL));
	FT_OK(fi_srx_context(home->domain, NULL, &group->srx.fid, NULL));
}

static struct ft_ep *add_member(struct group *group, struct ft_ep *home, int i,
				uint64_t counters)
{
	struct ft_ep *ep = ft_open(.sibling = home, .disabled = true,
				   .counters = counters);
	size_t len = FT_NAME_SIZE;

	FT_OK(fi_ep_bind(ep->fid, &group->stx->fid, 0));
	FT_OK(fi_ep_bind(ep->fid, &group->srx.fid->fid, 0));
	FT_RETURNS(fi_ep_bind(ep->fid, &group->stx->fid, 0), -FI_EINVAL);
	FT_RETURNS(fi_ep_bind(ep->fid, &group->srx.fid->fid, 0), -FI_EINVAL);
	FT_OK(fi_enable(ep->fid));
	FT_OK(fi_getname(&ep->fid->fid, ep->name, &len));
	FT_EQ(ft_insert(home, ep->name), i);
	return group->members[i] = ep;
}

static void close_group(struct group *group)
{
	for (int i = 0; i < MEMBERS; i++)
		if (group->members[i])
			ft_close(group->members[i]);
	FT_OK(fi_close(&group->stx->fid));
	FT_OK(fi_close(&group->srx.fid->fid));
}

/* A receive completes in the queue of the endpoint that the message came to. */
static void pass_through(struct group *group, struct ft_ep *from, int to,
			 size_t len, bool expected)
{
	void *buf = ft_alloc(len);

	if (expected)
		ft_recv(&group->srx, buf, len, FI_ADDR_UNSPEC, .tag = len);
	ft_send_checked(from, to, len, len);
	if (!expected)
		ft_recv(&group->srx, buf, len, FI_ADDR_UNSPEC, .tag = len);
	ft_expect(&group->members[to]->rx, .context = buf, .len = len);
	ft_verify(buf, len, len);
	ft_free(buf);
}

static void shared_receives(void)
{
	struct ft_ep *home = ft_open(0);
	struct group group = {0};

	open_group(&group, home);
	for (int i = 0; i < MEMBERS; i++)
		add_member(&group, home, i, 0);
	FT_EACH_SIZE(len)
		for (int i = 0; i < 2 * MEMBERS; i++)
			pass_through(&group, group.members[(i + 1) % MEMBERS],
				     i % MEMBERS, len, i < MEMBERS);
	close_group(&group);
}

/* Even a receive from before the endpoint joined must be counted. */
static void shared_receives_count(void)
{
	struct ft_ep *home = ft_open(0), *counting;
	struct group group = {0};
	char byte;

	open_group(&group, home);
	add_member(&group, home, 0, 0);
	FT_POST(fi_trecv(group.srx.fid, &byte, 1, NULL, 0, 1, 0, &byte));
	counting = add_member(&group, home, 1, FI_RECV);
	ft_send_checked(home, 1, 1, 1);
	ft_await(&counting->rx, &byte);
	ft_await_count(counting->cntr[FT_RECVS], 1, 0);
	close_group(&group);
}

static void shared_context_outlives_member(void)
{
	struct ft_ep *home = ft_open(0), *first, *second;
	struct group group = {0};
	char byte;

	open_group(&group, home);
	first = add_member(&group, home, 0, 0);
	second = add_member(&group, home, 1, 0);
	ft_recv(&group.srx, &byte, 1, .tag = 9);
	ft_send_checked(home, 0, 32, 32);
	ft_expect_none(&first->rx);
	ft_close(first);
	group.members[0] = NULL;
	pass_through(&group, home, 1, 32, true);
	FT_OK(fi_cancel(&group.srx.fid->fid, &byte));
	ft_await_error(&second->rx, &byte, FI_ECANCELED);
	close_group(&group);
}

/* The receive is the context's, so it must not vanish with the endpoint. */
static void member_closes_in_mid_message(void)
{
	void *in = ft_alloc(FT_LONG), *out = ft_payload(FT_LONG, 1);
	struct ft_ep *home = ft_open(0), *member;
	struct group group = {0};
	struct ft_done done;

	open_group(&group, home);
	member = add_member(&group, home, 0, FI_RECV);
	pass_through(&group, home, 0, 32, true);
	ft_recv(&group.srx, in, FT_LONG, .flags = ft_arg, .untagged = true);
	ft_send(home, out, FT_LONG, 0, .untagged = true);
	FT_CHECK(!ft_poll(&member->rx, &done));
	FT_OK(fi_close(&member->fid->fid));
	member->fid = NULL;
	FT_CHECK(ft_poll(&member->rx, &done));
	FT_CHECK(done.context == in && done.err == FI_ECONNRESET);
	if (ft_arg)
		ft_expect(&member->rx, .context = in, .flags = FI_MULTI_RECV);
	ft_await_count(member->cntr[FT_RECVS], 1, 1);
	ft_await_error(&home->tx, out, FI_ECONNRESET);
	close_group(&group);
}

/* The first endpoint's binding decides, also for an alias from before. */
static void shared_receives_are_selective(void)
{
	struct ft_ep *home = ft_open(0), *member;
	struct fid_ep *alias = NULL;
	struct group group = {0};
	char quiet = 0, loud = 0;

	open_group(&group, home);
	FT_OK(fi_enable(group.srx.fid));
	FT_OK(fi_ep_alias(group.srx.fid, &alias, FI_RECV));
	member = group.members[0] = ft_open(.sibling = home, .disabled = true,
					    .selective = FI_RECV);
	FT_OK(fi_ep_bind(member->fid, &group.srx.fid->fid, 0));
	FT_OK(fi_enable(member->fid));
	FT_OK(fi_getname(&member->fid->fid, member->name,
			 &(size_t){FT_NAME_SIZE}));
	ft_insert(home, member->name);
	FT_OK(fi_recv(alias, &quiet, 1, NULL, 0, &quiet));
	ft_recv(&group.srx, &loud, 1, .untagged = true);
	FT_POST(fi_inject(home->fid, "q", 1, 0));
	FT_POST(fi_inject(home->fid, "l", 1, 0));
	FT_CHECK(ft_next(&member->rx).context == &loud);
	FT_CHECK(quiet == 'q' && loud == 'l');
	FT_OK(fi_close(&alias->fid));
	close_group(&group);
}

static void shared_contexts_misused(void)
{
	struct fi_info *info, *hints = ft_hints(&(struct ft_options){0});
	struct ft_ep *home = ft_open(0), *member;
	struct ft_ep *foreign = ft_open(.disabled = true);
	struct group group = {0};
	char byte;

	open_group(&group, home);
	member = add_member(&group, home, 0, 0);
	FT_RETURNS(fi_recv(member->fid, &byte, 1, NULL, 0, NULL),
		   -FI_EOPNOTSUPP);
	FT_RETURNS(fi_inject(group.srx.fid, "", 0, 0), -FI_EOPNOTSUPP);
	FT_RETURNS(fi_ep_bind(group.srx.fid, &home->rx.fid->fid, FI_RECV),
		   -FI_EINVAL);
	FT_RETURNS(fi_ep_bind(foreign->fid, &group.stx->fid, 0), -FI_EDOMAIN);
	FT_RETURNS(fi_close(&group.srx.fid->fid), -FI_EBUSY);
	FT_RETURNS(fi_ep_bind(foreign->fid, &group.srx.fid->fid, 0),
		   -FI_EDOMAIN);
	close_group(&group);

	hints->ep_attr->rx_ctx_cnt = FI_SHARED_CONTEXT;
	FT_OK(fi_getinfo(FT_API, NULL, NULL, 0, hints, &info));
	FT_EQ(info->ep_attr->rx_ctx_cnt, FI_SHARED_CONTEXT);
	fi_freeinfo(info);
	hints->caps |= FI_DIRECTED_RECV;
	FT_RETURNS(fi_getinfo(FT_API, NULL, NULL, 0, hints, &info),
		   -FI_ENODATA);
	fi_freeinfo(hints);
}

/* Each context has a queue of its own, and a front for the harness's calls. */
static struct {
	struct ft_ep *home;
	struct fid_av *av;
	struct fid_ep *fid;
	struct ft_ep tx[CONTEXTS], rx[CONTEXTS];
} sep;

static fi_addr_t rx_addr_of(int rank, int index)
{
	return fi_rx_addr(rank, index, RX_CTX_BITS);
}

static void open_context(int index, uint64_t direction)
{
	struct fi_cq_attr attr = {.format = FI_CQ_FORMAT_TAGGED};
	bool transmit = direction == FI_TRANSMIT;
	struct ft_ep *front = transmit ? &sep.tx[index] : &sep.rx[index];
	struct ft_cq *cq = transmit ? &front->tx : &front->rx;

	FT_OK(transmit ?
		      fi_tx_context(sep.fid, index, NULL, &front->fid, NULL) :
		      fi_rx_context(sep.fid, index, NULL, &front->fid, NULL));
	FT_OK(fi_cq_open(sep.home->domain, &attr, &cq->fid, NULL));
	FT_OK(fi_ep_bind(front->fid, &cq->fid->fid, direction));
	FT_RETURNS(transmit ? fi_inject(front->fid, "", 0, 0) :
			      fi_recv(front->fid, NULL, 0, NULL, 0, NULL),
		   -FI_EOPBADSTATE);
	FT_OK(fi_enable(front->fid));
	ft_drive(front, !transmit);
}

static void close_context(struct ft_ep *front)
{
	ft_drive(front, false);
	if (!front->fid)
		return;
	FT_OK(fi_close(&front->fid->fid));
	FT_OK(fi_close(&(front->tx.fid ? front->tx.fid : front->rx.fid)->fid));
	free(front->tx.held);
	free(front->rx.held);
	*front = (struct ft_ep){0};
}

/* Collective: rank N is at address N. */
static void open_sep(uint32_t addr_format)
{
	struct fi_av_attr attr = {.rx_ctx_bits = RX_CTX_BITS};
	char name[FT_NAME_SIZE], names[ft_ranks][FT_NAME_SIZE];
	size_t len = sizeof(name);
	struct fi_info *info;

	sep.home = ft_open(.addr_format = addr_format,
			   .caps = CAPS | FI_NAMED_RX_CTX | FI_DIRECTED_RECV |
				   FI_SOURCE);
	info = sep.home->info;
	info->ep_attr->tx_ctx_cnt = info->ep_attr->rx_ctx_cnt = CONTEXTS;
	FT_OK(fi_scalable_ep(sep.home->domain, info, &sep.fid, NULL));
	FT_OK(fi_av_open(sep.home->domain, &attr, &sep.av, NULL));
	FT_OK(fi_scalable_ep_bind(sep.fid, &sep.av->fid, 0));
	for (int index = 0; index < CONTEXTS; index++) {
		open_context(index, FI_TRANSMIT);
		open_context(index, FI_RECV);
	}
	FT_OK(fi_enable(sep.fid));
	FT_OK(fi_getname(&sep.fid->fid, name, &len));
	ft_allgather(name, names, FT_NAME_SIZE);
	for (int rank = 0; rank < ft_ranks; rank++)
		FT_EQ(fi_av_insert(sep.av, names[rank], 1, NULL, 0, NULL), 1);
}

static void close_sep(void)
{
	ft_barrier();
	for (int index = 0; index < CONTEXTS; index++) {
		close_context(&sep.tx[index]);
		close_context(&sep.rx[index]);
	}
	FT_OK(fi_close(&sep.fid->fid));
	FT_OK(fi_close(&sep.av->fid));
}

/* The source is the scalable endpoint, whichever of its contexts sends. */
static void every_pair_of_contexts(void)
{
	open_sep(ft_arg);
	FT_EACH_SIZE(len)
		for (int i = 0; i < CONTEXTS * CONTEXTS; i++) {
			int from = i / CONTEXTS, to = i % CONTEXTS;

			if (ft_rank)
				ft_send_checked(&sep.tx[from],
						rx_addr_of(0, to), len, i);
			else
				FT_EQ(ft_recv_checked(&sep.rx[to],
						      rx_addr_of(1, from), len,
						      i)
					      .source,
				      1);
		}
	close_sep();
}

static void access_through_a_context(void)
{
	void *target = ft_alloc(FT_LONG), *out = ft_payload(FT_LONG, ft_rank);

	open_sep(0);
	ft_register(sep.home, target, FT_LONG, FT_REMOTE, KEY);
	ft_barrier();
	ft_write(&sep.tx[1], out, FT_LONG, rx_addr_of(!ft_rank, 2), .key = KEY);
	ft_await(&sep.tx[1].tx, out);
	close_sep();
	ft_verify(target, FT_LONG, !ft_rank);
}

static void *run_context(void *arg)
{
	struct ft_ep *front = arg;
	bool sends = front->tx.fid;
	int index = (int) (front - (sends ? sep.tx : sep.rx));

	ft_drive(front, true);
	for (uint64_t n = 0; n < 100; n++) {
		size_t len = ft_sizes[n % FT_SIZES];

		if (sends)
			ft_send_checked(
				front,
				rx_addr_of(!ft_rank, (index + 1) % CONTEXTS),
				len, n);
		else
			ft_recv_checked(front, FI_ADDR_UNSPEC, len, n);
	}
	return NULL;
}

static void a_thread_for_each_context(void)
{
	pthread_t threads[2 * CONTEXTS];

	open_sep(0);
	for (int i = 0; i < 2 * CONTEXTS; i++)
		FT_OK(pthread_create(&threads[i], NULL, run_context,
				     &(i % 2 ? sep.tx : sep.rx)[i / 2]));
	for (int i = 0; i < 2 * CONTEXTS; i++)
		FT_OK(pthread_join(threads[i], NULL));
	close_sep();
}

static size_t min_multi_recv(struct fid_ep *fid)
{
	size_t size, len = sizeof(size);

	FT_OK(fi_getopt(&fid->fid, FI_OPT_ENDPOINT, FI_OPT_MIN_MULTI_RECV,
			&size, &len));
	return size;
}

static void set_min_multi_recv(struct fid_ep *fid, size_t size)
{
	FT_OK(fi_setopt(&fid->fid, FI_OPT_ENDPOINT, FI_OPT_MIN_MULTI_RECV,
			&size, sizeof(size)));
}

/* The endpoint's option holds for contexts opened before it and after. */
static void option_reaches_every_context(void)
{
	struct ft_ep *home = ft_open(0);
	struct fid_ep *fid, *rx[CONTEXTS];

	home->info->ep_attr->rx_ctx_cnt = CONTEXTS;
	FT_OK(fi_scalable_ep(home->domain, home->info, &fid, NULL));
	FT_OK(fi_rx_context(fid, 0, NULL, &rx[0], NULL));
	FT_OK(fi_rx_context(fid, 1, NULL, &rx[1], NULL));
	set_min_multi_recv(fid, 5000);
	FT_EQ(min_multi_recv(rx[0]), 5000);
	set_min_multi_recv(rx[0], 7);
	FT_OK(fi_rx_context(fid, 2, NULL, &rx[2], NULL));
	for (int index = 0; index < CONTEXTS; index++) {
		FT_EQ(min_multi_recv(rx[index]), index ? 5000 : 7);
		FT_OK(fi_close(&rx[index]->fid));
	}
	FT_OK(fi_close(&fid->fid));
}

/* Every context goes by the chosen name, so it is fixed once one is open. */
static void chosen_name(void)
{
	char name[FT_NAME_SIZE], got[FT_NAME_SIZE];
	struct ft_ep *home = ft_open(0);
	struct fid_ep *fids[2], *rx;
	void *ops = NULL;

	ft_name(name, "scalable");
	home->info->ep_attr->rx_ctx_cnt = CONTEXTS;
	for (int i = 0; i < 2; i++)
		FT_OK(fi_scalable_ep(home->domain, home->info, &fids[i], NULL));
	FT_OK(fi_setname(&fids[0]->fid, name, sizeof(name)));
	FT_RETURNS(fi_setname(&fids[1]->fid, name, sizeof(name)),
		   -FI_EADDRINUSE);
	FT_OK(fi_rx_context(fids[0], 2, NULL, &rx, NULL));
	FT_OK(fi_getname(&rx->fid, got, &(size_t){sizeof(got)}));
	FT_CHECK(!strcmp(got, name));
	FT_RETURNS(fi_setname(&fids[0]->fid, name, sizeof(name)),
		   -FI_EOPBADSTATE);
	FT_OK(fi_open_ops(&rx->fid, FI_SMR_JOURNAL_OPS, 0, &ops, NULL));
	FT_CHECK(ops);
	FT_OK(fi_close(&rx->fid));
	for (int i = 0; i < 2; i++)
		FT_OK(fi_close(&fids[i]->fid));
}

static void contexts_misused(void)
{
	struct fid_ep *fid;
	char byte;

	open_sep(0);
	FT_RETURNS(fi_tx_context(sep.fid, CONTEXTS, NULL, &fid, NULL),
		   -FI_EINVAL);
	FT_RETURNS(fi_rx_context(sep.fid, CONTEXTS, NULL, &fid, NULL),
		   -FI_EINVAL);
	FT_RETURNS(fi_rx_context(sep.fid, -1, NULL, &fid, NULL), -FI_EINVAL);
	FT_RETURNS(fi_tx_context(sep.fid, 1, NULL, &fid, NULL), -FI_EBUSY);
	FT_RETURNS(fi_inject(sep.tx[0].fid, "", 0, rx_addr_of(0, CONTEXTS)),
		   -FI_EHOSTUNREACH);
	FT_RETURNS(fi_inject(sep.tx[0].fid, "", 0, rx_addr_of(5, 1)),
		   -FI_EINVAL);
	FT_RETURNS(fi_inject(sep.rx[0].fid, "", 0, 0), -FI_EOPNOTSUPP);
	FT_RETURNS(fi_inject(sep.fid, "", 0, 0), -FI_EOPNOTSUPP);
	FT_RETURNS(fi_recv(sep.tx[0].fid, &byte, 1, NULL, 0, NULL),
		   -FI_EOPNOTSUPP);
	FT_RETURNS(fi_close(&sep.fid->fid), -FI_EBUSY);
	FT_RETURNS(
		fi_scalable_ep_bind(sep.fid, &sep.home->rx.fid->fid, FI_RECV),
		-FI_EINVAL);
	sep.home->info->ep_attr->rx_ctx_cnt = FI_SHARED_CONTEXT;
	FT_RETURNS(fi_scalable_ep(sep.home->domain, sep.home->info, &fid, NULL),
		   -FI_EINVAL);
	sep.home->info->ep_attr->rx_ctx_cnt =
		sep.home->info->domain_attr->max_ep_rx_ctx + 1;
	FT_RETURNS(fi_scalable_ep(sep.home->domain, sep.home->info, &fid, NULL),
		   -FI_EINVAL);
	close_sep();
}

/* A closed context's buffers are left alone, and the other goes on. */
static void close_one_of_a_pair(void)
{
	void *out = ft_payload(FT_LONG, 1), *in = ft_alloc(32);

	open_sep(0);
	ft_send(&sep.tx[1], out, FT_LONG, rx_addr_of(0, 2), .tag = 1,
		.flags = FI_MATCH_COMPLETE);
	close_context(&sep.tx[1]);
	ft_free(out);
	ft_send_checked(&sep.tx[2], rx_addr_of(0, 1), 200, 2);
	ft_recv_checked(&sep.rx[1], FI_ADDR_UNSPEC, 200, 2);

	ft_recv(&sep.rx[0], in, 32, FI_ADDR_UNSPEC, .tag = 3);
	close_context(&sep.rx[0]);
	ft_send_checked(&sep.tx[0], rx_addr_of(0, 0), 32, 3);
	open_context(0, FI_RECV);
	ft_recv_checked(&sep.rx[0], FI_ADDR_UNSPEC, 32, 3);
	ft_verify_blank(in, 32);
	close_sep();
}

static void death_fails_directed_receives(void)
{
	char byte;

	open_sep(0);
	if (ft_rank) {
		ft_send_checked(&sep.tx[1], rx_addr_of(0, 2), 1, 1);
		ft_barrier();
		ft_allow_death(1);
		raise(SIGKILL);
	}
	ft_recv_checked(&sep.rx[2], 1, 1, 1);
	ft_recv(&sep.rx[2], &byte, 1, 1);
	ft_barrier();
	ft_await_error(&sep.rx[2].rx, &byte, FI_ECONNRESET);
	close_sep();
}

static const struct ft_case cases[] = {
	{FT_CASE(shared_receives), .ranks = 1, .variants = ft_cma_on_off},
	{FT_CASE(shared_receives_count), .ranks = 1},
	{FT_CASE(shared_context_outlives_member), .ranks = 1},
	{FT_CASE(member_closes_in_mid_message), .ranks = 1,
	 .env = "FI_SMR_METHOD=sar"},
	{"member_closes_in_multi_recv", member_closes_in_mid_message,
	 .ranks = 1, .env = "FI_SMR_METHOD=sar", .arg = FI_MULTI_RECV},
	{FT_CASE(shared_receives_are_selective), .ranks = 1},
	{FT_CASE(shared_contexts_misused), .ranks = 1},
	{FT_CASE(every_pair_of_contexts), .variants = ft_cma_on_off},
	{"contexts_of_a_port", every_pair_of_contexts, .arg = FI_SOCKADDR_IN},
	{FT_CASE(access_through_a_context), .variants = ft_cma_on_off},
	{FT_CASE(a_thread_for_each_context)},
	{FT_CASE(option_reaches_every_context), .ranks = 1},
	{FT_CASE(chosen_name), .ranks = 1},
	{FT_CASE(contexts_misused), .ranks = 1},
	{FT_CASE(close_one_of_a_pair), .ranks = 1},
	{FT_CASE(death_fails_directed_receives)},
};

FT_MAIN(cases)
