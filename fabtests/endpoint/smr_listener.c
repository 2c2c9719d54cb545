/* SPDX-License-Identifier: BSD-2-Clause */
/* Passive endpoints: who gets through to one, and its own calls. */
#include <poll.h>
#include <stdlib.h>
#include <string.h>

#include "harness/child.h"
#include "harness/connection.h"
#include "harness/harness.h"
#include "harness/observe.h"
#include "harness/sandbox.h"

static struct ft_listener listener;

static void expect_refusal(const char *name)
{
	struct ft_ep *ep = ft_open(.type = FI_EP_MSG);

	FT_OK(fi_connect(ep->fid, name, NULL, 0));
	FT_EQ(ft_await_failure(ep->eq, FI_ECONNREFUSED).len, 0);
	FT_RETURNS(fi_inject(ep->fid, "", 0, 0), -FI_ENOTCONN);
	FT_RETURNS(fi_connect(ep->fid, name, NULL, 0), -FI_EOPBADSTATE);
	ft_close(ep);
}

static void nobody_listens(void)
{
	struct ft_ep *ep = ft_open(.type = FI_EP_MSG);
	char name[FT_NAME_SIZE];
	size_t len = sizeof(name);
	struct fid_pep *pep;

	ft_name(name, "nobody");
	expect_refusal(name);
	expect_refusal(ft_open(0)->name);
	FT_OK(fi_passive_ep(ep->fabric, ep->info, &pep, NULL));
	FT_RETURNS(fi_listen(pep), -FI_ENOEQ);
	FT_OK(fi_getname(&pep->fid, name, &len));
	expect_refusal(name);
	FT_OK(fi_close(&pep->fid));
	FT_RETURNS(fi_connect(ep->fid, "nonsense", NULL, 0), -FI_EINVAL);
	FT_RETURNS(fi_connect(ep->fid, NULL, NULL, 0), -FI_EINVAL);
}

static void backlog(void)
{
	struct ft_ep *first = ft_open(.type = FI_EP_MSG);
	struct pollfd ready = {.events = POLLIN};
	int one = 1;

	FT_OK(ft_listener_open(&listener, (struct ft_options){0}));
	FT_OK(fi_control(&listener.pep->fid, FI_BACKLOG, &one));
	FT_OK(fi_control(&listener.eq->fid, FI_GETWAIT, &ready.fd));
	FT_OK(fi_connect(first->fid, listener.name, NULL, 0));
	FT_EQ(poll(&ready, 1, -1), 1);
	expect_refusal(listener.name);
	ft_listener_close(&listener);
	ft_await_failure(first->eq, FI_ECONNREFUSED);
}

/* Callers are refused until the listener's file is back. */
static void socket_file_deleted(void)
{
	const char *dir = ft_shared_dir();
	struct ft_event event;

	setenv("FI_SMR_DIR", dir, 1);
	FT_OK(ft_listener_open(&listener, (struct ft_options){0}));
	for (int time = 0; time < 2; time++) {
		FT_EQ(ft_empty_dir(dir), 1);
		do {
			struct ft_ep *ep = ft_open(.type = FI_EP_MSG);

			FT_OK(fi_connect(ep->fid, listener.name, NULL, 0));
			if (!ft_event_take(ep->eq, &event, 0))
				event = ft_await_event(listener.eq, FI_CONNREQ);
			ft_close(ep);
			ft_sleep_ms(20);
		} while (event.err);
		fi_freeinfo(event.info);
	}
	ft_listener_close(&listener);
	ft_remove_shared_dir();
}

/* The request must reach the listener, which rejects it. */
static void expect_request(struct ft_ep *caller)
{
	struct ft_event event = ft_await_event(listener.eq, FI_CONNREQ);

	FT_OK(fi_reject(listener.pep, event.info->handle, "no", 2));
	fi_freeinfo(event.info);
	if (caller)
		FT_EQ(ft_await_failure(caller->eq, FI_ECONNREFUSED).len, 2);
}

static void share_listener(void)
{
	if (!ft_rank) {
		FT_OK(ft_listener_open(&listener, (struct ft_options){0}));
		ft_tell(1, listener.name, FT_NAME_SIZE);
	} else {
		ft_hear(0, listener.name, FT_NAME_SIZE);
	}
}

static void request_waits_for_a_descriptor(void)
{
	struct ft_ep *ep = ft_open(.type = FI_EP_MSG);
	rlim_t before;

	share_listener();
	if (ft_rank) {
		ft_barrier();
		FT_OK(fi_connect(ep->fid, listener.name, NULL, 0));
		FT_EQ(ft_await_failure(ep->eq, FI_ECONNREFUSED).len, 2);
		return;
	}
	ft_keep_warnings();
	before = ft_limit(RLIMIT_NOFILE, 0);
	ft_barrier();
	while (!ft_warnings("RLIMIT_NOFILE"))
		ft_sleep_ms(1);
	ft_limit(RLIMIT_NOFILE, before);
	expect_request(NULL);
	ft_listener_close(&listener);
}

/* The listener's own user comes after the stranger, and is the first heard. */
static void stranger_is_refused(void)
{
	struct ft_ep *ep;

	ft_become(ft_rank ? FT_OTHER_USER : FT_USER);
	share_listener();
	if (ft_rank)
		expect_refusal(listener.name);
	ft_barrier();
	if (ft_rank)
		return;
	ep = ft_open(.type = FI_EP_MSG);
	FT_OK(fi_connect(ep->fid, listener.name, NULL, 0));
	expect_request(ep);
	ft_listener_close(&listener);
}

/* A name that is refused leaves the one before. */
static void name_in_use(void)
{
	struct ft_ep *ep = ft_open(.type = FI_EP_MSG);
	struct fi_eq_attr attr = {.wait_obj = FI_WAIT_FD};
	size_t len = FT_NAME_SIZE;
	struct fid_pep *pep;

	FT_OK(fi_fabric(ep->info->fabric_attr, &listener.fabric, NULL));
	FT_OK(fi_eq_open(listener.fabric, &attr, &listener.eq, NULL));
	FT_OK(fi_passive_ep(listener.fabric, ep->info, &listener.pep, NULL));
	FT_OK(fi_pep_bind(listener.pep, &listener.eq->fid, 0));
	FT_RETURNS(fi_setname(&listener.pep->fid, ep->name, len),
		   -FI_EADDRINUSE);
	FT_OK(fi_listen(listener.pep));
	FT_OK(fi_getname(&listener.pep->fid, listener.name, &len));
	memcpy(ep->info->src_addr, listener.name, len);
	FT_RETURNS(fi_passive_ep(ep->fabric, ep->info, &pep, NULL),
		   -FI_EADDRINUSE);
	FT_OK(fi_connect(ep->fid, listener.name, NULL, 0));
	expect_request(ep);
	ft_listener_close(&listener);
}

static void use_and_close_inherited(long unused)
{
	FT_RETURNS(fi_listen(listener.pep), -FI_EOPBADSTATE);
	ft_listener_close(&listener);
}

static void misuse(void)
{
	struct ft_ep *ep = ft_open(.type = FI_EP_MSG), *rdm = ft_open(0);
	size_t size = 0, len = sizeof(size);
	struct fid_pep *pep;
	struct fid *fid;

	FT_RETURNS(fi_passive_ep(rdm->fabric, rdm->info, &pep, NULL),
		   -FI_EINVAL);
	FT_OK(ft_listener_open(&listener, (struct ft_options){0}));
	fid = &listener.pep->fid;
	FT_RETURNS(fi_listen(listener.pep), -FI_EOPBADSTATE);
	FT_RETURNS(fi_setname(fid, "fi_smr://late", 14), -FI_EOPBADSTATE);
	FT_RETURNS(fi_pep_bind(listener.pep, &ep->eq->fid, 0), -FI_EINVAL);
	FT_RETURNS(fi_control(fid, FI_BACKLOG, &(int){0}), -FI_EINVAL);
	FT_RETURNS(fi_control(fid, FI_ENABLE, NULL), -FI_ENOSYS);
	FT_RETURNS(fi_getopt(fid, FI_OPT_ENDPOINT, FI_OPT_MIN_MULTI_RECV, &size,
			     &len),
		   -FI_ENOPROTOOPT);
	FT_RETURNS(fi_setopt(fid, FI_OPT_ENDPOINT, FI_OPT_CM_DATA_SIZE, &size,
			     len),
		   -FI_ENOPROTOOPT);
	ft_reap(ft_spawn(use_and_close_inherited, 0), 0);
	FT_OK(fi_connect(ep->fid, listener.name, NULL, 0));
	expect_request(ep);
	ft_listener_close(&listener);
}

/* Events go to the domain's queue, and closing takes only its own out. */
static void queue_of_the_domain(void)
{
	struct ft_ep *home = ft_open(0);
	struct fi_eq_attr attr = {.wait_obj = FI_WAIT_FD};
	struct fid_domain *domain;
	char nobody[FT_NAME_SIZE];
	struct fid_ep *fids[2];
	struct fid_cntr *cntr;
	struct fid_eq *eq;

	ft_name(nobody, "nobody");
	home->info->ep_attr->type = FI_EP_MSG;
	FT_OK(fi_domain(home->fabric, home->info, &domain, NULL));
	FT_OK(fi_eq_open(home->fabric, &attr, &eq, NULL));
	FT_OK(fi_cntr_open(domain, NULL, &cntr, NULL));
	for (int i = 0; i < 2; i++) {
		FT_OK(fi_endpoint(domain, home->info, &fids[i], NULL));
		FT_OK(fi_ep_bind(fids[i], &cntr->fid, FI_SEND));
	}
	FT_RETURNS(fi_connect(fids[0], nobody, NULL, 0), -FI_ENOEQ);
	FT_OK(fi_domain_bind(domain, &eq->fid, 0));
	for (int i = 0; i < 2; i++)
		FT_OK(fi_connect(fids[i], nobody, NULL, 0));
	FT_OK(fi_close(&fids[0]->fid));
	FT_CHECK(ft_await_failure(eq, FI_ECONNREFUSED).fid == &fids[1]->fid);
	FT_OK(fi_close(&fids[1]->fid));
	FT_OK(fi_close(&cntr->fid));
	FT_OK(fi_close(&domain->fid));
	FT_OK(fi_close(&eq->fid));
}

static const struct ft_case cases[] = {
	{FT_CASE(nobody_listens), .ranks = 1},
	{FT_CASE(backlog), .ranks = 1},
	{FT_CASE(socket_file_deleted), .ranks = 1},
	{FT_CASE(request_waits_for_a_descriptor)},
	{FT_CASE(stranger_is_refused)},
	{FT_CASE(name_in_use), .ranks = 1},
	{FT_CASE(misuse), .ranks = 1},
	{FT_CASE(queue_of_the_domain), .ranks = 1},
};

FT_MAIN(cases)
