/* SPDX-License-Identifier: BSD-2-Clause */
/* The control calls: attributes, bindings, options and wait objects. */
#include <limits.h>
#include <rdma/fi_ext_smr.h>
#include <string.h>

#include "harness/child.h"
#include "harness/harness.h"
#include "harness/observe.h"
#include "harness/sandbox.h"

/* The options of libfabric 1.18 and later, by their numbers. */
enum {
	CUDA_API_PERMITTED = 10,
	SHARED_MEMORY_PERMITTED,
	MAX_MSG_SIZE,
	MAX_ATOMIC_SIZE = MAX_MSG_SIZE + 3,
	INJECT_MSG_SIZE,
	INJECT_ATOMIC_SIZE = INJECT_MSG_SIZE + 3,
};

static void talk_to_itself(struct ft_ep *ep)
{
	fi_addr_t self;

	FT_OK(fi_getname(&ep->fid->fid, ep->name, &(size_t){FT_NAME_SIZE}));
	self = ft_insert(ep, ep->name);
	ft_send_checked(ep, self, 32, 1);
	ft_recv_checked(ep, FI_ADDR_UNSPEC, 32, 1);
}

static void bad_bindings(void)
{
	struct ft_ep *ep = ft_open(.counters = FI_SEND, .disabled = true);
	struct ft_ep *foreign = ft_open(.counters = FI_SEND);
	struct fid *cntr = &ep->cntr[FT_SENDS]->fid, *cq = &ep->tx.fid->fid;
	struct fid_ep *bare;

	FT_RETURNS(fi_ep_bind(ep->fid, &ep->av->fid, 0), -FI_EINVAL);
	FT_RETURNS(fi_ep_bind(ep->fid, cq, FI_RECV), -FI_EINVAL);
	FT_RETURNS(fi_ep_bind(ep->fid, cq, FI_READ), -FI_EBADFLAGS);
	FT_RETURNS(fi_ep_bind(ep->fid, cntr, FI_SEND), -FI_EINVAL);
	FT_RETURNS(fi_ep_bind(ep->fid, cntr, FI_RECV | FI_MSG), -FI_EBADFLAGS);
	FT_RETURNS(fi_ep_bind(ep->fid, &ep->domain->fid, 0), -FI_EINVAL);
	FT_RETURNS(fi_ep_bind(ep->fid, NULL, 0), -FI_EINVAL);
	FT_OK(fi_endpoint(foreign->domain, foreign->info, &bare, NULL));
	FT_RETURNS(fi_ep_bind(bare, &ep->av->fid, 0), -FI_EDOMAIN);
	FT_RETURNS(fi_ep_bind(bare, cq, FI_RECV), -FI_EDOMAIN);
	FT_RETURNS(fi_ep_bind(bare, cntr, FI_RECV), -FI_EDOMAIN);
	FT_OK(fi_close(&bare->fid));
	FT_OK(fi_enable(ep->fid));
	talk_to_itself(ep);
	ft_await_count(ep->cntr[FT_SENDS], 1, 0);
}

static size_t get_size(struct ft_ep *ep, int name)
{
	size_t size, len = sizeof(size);

	FT_OK(fi_getopt(&ep->fid->fid, FI_OPT_ENDPOINT, name, &size, &len));
	return size;
}

#define SET(ep, name, type, value)                                        \
	fi_setopt(&(ep)->fid->fid, FI_OPT_ENDPOINT, name, &(type){value}, \
		  sizeof(type))

static void options(void)
{
	struct ft_ep *ep = ft_open(.disabled = true);
	size_t inject = ep->info->tx_attr->inject_size, size, len = 1;
	struct fid *fid = &ep->fid->fid;

	for (int name = MAX_MSG_SIZE; name < MAX_ATOMIC_SIZE; name++)
		FT_EQ(get_size(ep, name), ep->info->ep_attr->max_msg_size);
	FT_EQ(get_size(ep, MAX_ATOMIC_SIZE), 4096);
	for (int name = INJECT_MSG_SIZE; name <= INJECT_ATOMIC_SIZE; name++) {
		FT_EQ(get_size(ep, name), inject);
		FT_OK(SET(ep, name, size_t, inject));
		FT_RETURNS(SET(ep, name, size_t, inject + 1), -FI_EINVAL);
	}
	FT_OK(SET(ep, CUDA_API_PERMITTED, bool, false));
	FT_OK(SET(ep, SHARED_MEMORY_PERMITTED, bool, true));
	FT_RETURNS(SET(ep, SHARED_MEMORY_PERMITTED, bool, false),
		   -FI_EOPNOTSUPP);
	FT_RETURNS(SET(ep, FI_OPT_MIN_MULTI_RECV, char, 1), -FI_EINVAL);
	FT_RETURNS(fi_getopt(fid, FI_OPT_ENDPOINT, MAX_MSG_SIZE, &size, &len),
		   -FI_ETOOSMALL);
	FT_EQ(len, sizeof(size));
	FT_RETURNS(fi_getopt(fid, 99, MAX_MSG_SIZE, &size, &len),
		   -FI_ENOPROTOOPT);
	FT_RETURNS(fi_setopt(fid, 99, MAX_MSG_SIZE, &size, len),
		   -FI_ENOPROTOOPT);
	FT_RETURNS(fi_control(fid, FI_BACKLOG, &size), -FI_ENOSYS);
	FT_RETURNS(fi_shutdown(ep->fid, 0), -FI_ENOSYS);
}

static void check_wait_object(struct fid_fabric *fabric, struct fid *fid)
{
	enum fi_wait_obj kind;
	int fd = -1;

	FT_OK(fi_control(fid, FI_GETWAITOBJ, &kind));
	FT_EQ(kind, ft_arg == FI_WAIT_NONE ? FI_WAIT_NONE : FI_WAIT_FD);
	FT_RETURNS(fi_control(fid, FI_GETWAIT, &fd),
		   ft_arg == FI_WAIT_NONE ? -FI_ENODATA : 0);
	FT_EQ(fd < 0, ft_arg == FI_WAIT_NONE);
	FT_RETURNS(fi_trywait(fabric, &fid, 1),
		   ft_arg == FI_WAIT_NONE ? -FI_EINVAL : 0);
	FT_RETURNS(fi_control(fid, FI_BACKLOG, &fd), -FI_ENOSYS);
}

static void wait_objects(void)
{
	struct ft_ep *ep = ft_open(.wait = ft_arg, .counters = FI_SEND);
	struct fi_eq_attr attr = {.wait_obj = ft_arg};
	struct fid *av = &ep->av->fid;
	struct fid_eq *eq;

	FT_OK(fi_eq_open(ep->fabric, &attr, &eq, NULL));
	check_wait_object(ep->fabric, &eq->fid);
	check_wait_object(ep->fabric, &ep->rx.fid->fid);
	check_wait_object(ep->fabric, &ep->cntr[FT_SENDS]->fid);
	FT_RETURNS(fi_trywait(ep->fabric, &av, 1), -FI_EINVAL);
	FT_OK(fi_close(&eq->fid));
}

static void wait_objects_need_descriptors(void)
{
	struct ft_ep *ep = ft_open(.wait = FI_WAIT_UNSPEC);
	struct fi_eq_attr attr = {.wait_obj = FI_WAIT_FD};
	struct fid_eq *eq;
	rlim_t before;
	int fd;

	ft_keep_warnings();
	before = ft_limit(RLIMIT_NOFILE, 0);
	FT_RETURNS(fi_eq_open(ep->fabric, &attr, &eq, NULL), -FI_EMFILE);
	FT_RETURNS(fi_control(&ep->rx.fid->fid, FI_GETWAIT, &fd), -FI_EMFILE);
	ft_limit(RLIMIT_NOFILE, before);
	FT_EQ(ft_warnings("RLIMIT_NOFILE"), 2);
	FT_OK(fi_control(&ep->rx.fid->fid, FI_GETWAIT, &fd));
}

#define REFUSES(kind, parent, err, ...)                                      \
	FT_RETURNS(fi_##kind##_open(parent,                                  \
				    &(struct fi_##kind##_attr){__VA_ARGS__}, \
				    &(struct fid_##kind *){NULL}, NULL),     \
		   err)

static void bad_attributes(void)
{
	struct ft_ep *ep = ft_open(0);
	struct fid_domain *domain;

	REFUSES(cntr, ep->domain, -FI_ENOSYS, .events = 9);
	REFUSES(cntr, ep->domain, -FI_EBADFLAGS, .flags = FI_SEND);
	REFUSES(cntr, ep->domain, -FI_ENOSYS, .wait_obj = FI_WAIT_MUTEX_COND);
	REFUSES(eq, ep->fabric, -FI_EINVAL, .flags = FI_SEND);
	REFUSES(av, ep->domain, -FI_EINVAL, .rx_ctx_bits = 33);
	REFUSES(av, ep->domain, -FI_EBADFLAGS, .flags = FI_SEND);
	FT_RETURNS(fi_av_remove(ep->av, &(fi_addr_t){0}, 1, FI_MORE),
		   -FI_EBADFLAGS);
	FT_RETURNS(fi_av_insert(ep->av, ep->name, (size_t) INT_MAX + 1, NULL, 0,
				NULL),
		   -FI_EINVAL);
	FT_RETURNS(fi_domain(ep->fabric, &(struct fi_info){0}, &domain, NULL),
		   -FI_EINVAL);
	ep->info->domain_attr->cq_data_size = 9;
	FT_RETURNS(fi_domain(ep->fabric, ep->info, &domain, NULL), -FI_EINVAL);
	talk_to_itself(ep);
}

static void shortest_ranges(void)
{
	struct ft_ep *ep = ft_open(0);
	char name[FT_NAME_SIZE];
	fi_addr_t addr;

	FT_EQ(fi_av_insertsym(ep->av, NULL, 1, "x", 0, &addr, 0, NULL), 0);
	FT_EQ(fi_av_insertsym(ep->av, NULL, 1, "x", 1, &addr, 0, NULL), 1);
	FT_OK(fi_av_lookup(ep->av, addr, name, &(size_t){sizeof(name)}));
	FT_CHECK(!addr && !strcmp(name, "fi_smr://x"));
}

/* Hints that name no kind of operation get those that the rest implies. */
static void hints_without_a_kind(void)
{
	struct fi_info *hints =
		ft_hints(&(struct ft_options){.caps = FI_SOURCE});
	struct fi_info *info;

	FT_OK(fi_getinfo(FT_API, NULL, NULL, 0, hints, &info));
	FT_CHECK(info->caps & FI_MSG && info->caps & FI_RMA);
	fi_freeinfo(info);
	hints->caps = FI_TAGGED;
	hints->tx_attr->caps = FI_SEND;
	FT_OK(fi_getinfo(FT_API, NULL, NULL, 0, hints, &info));
	FT_EQ(info->tx_attr->caps & (FI_MSG | FI_TAGGED | FI_RMA), FI_TAGGED);
	fi_freeinfo(info);
	fi_freeinfo(hints);
}

static void domain_calls(void)
{
	struct ft_ep *ep = ft_open(.type = FI_EP_MSG);
	struct fid *domain = &ep->domain->fid;
	void *ops;

	FT_RETURNS(fi_ep_bind(ft_open(.type = FI_EP_MSG, .disabled = true)->fid,
			      &ep->eq->fid, 0),
		   -FI_EINVAL);
	FT_RETURNS(fi_domain_bind(ep->domain, NULL, 0), -FI_EINVAL);
	FT_RETURNS(fi_domain_bind(ep->domain, &ep->eq->fid, FI_SEND),
		   -FI_EBADFLAGS);
	FT_RETURNS(fi_open_ops(domain, "other", 0, &ops, NULL), -FI_ENOSYS);
	FT_RETURNS(fi_open_ops(domain, FI_SMR_HEAP_OPS, 1, &ops, NULL),
		   -FI_EBADFLAGS);
	FT_RETURNS(fi_control(domain, FI_ENABLE, NULL), -FI_ENOSYS);
}

static int try_register(struct ft_ep *ep, uint64_t offset, uint64_t key,
			uint64_t flags)
{
	struct fid_mr *mr;

	return fi_mr_reg(ep->domain, ep, 1, FT_REMOTE, offset, key, flags, &mr,
			 NULL);
}

static void region_calls(void)
{
	struct ft_ep *ep = ft_open(.caps = FI_RMA, .counters = FI_WRITE);
	struct ft_ep *foreign = ft_open(.counters = FI_SEND);
	struct fid_mr *mr = ft_register(ep, ft_alloc(8), 8, FT_REMOTE, 1);
	struct fid *cntr = &ep->cntr[FT_WRITES]->fid;

	FT_RETURNS(try_register(ep, 1, 2, 0), -FI_EINVAL);
	FT_RETURNS(try_register(ep, 0, FI_KEY_NOTAVAIL, 0), -FI_EKEYREJECTED);
	FT_RETURNS(try_register(ep, 0, 2, FI_SEND), -FI_EBADFLAGS);
	FT_OK(fi_mr_bind(mr, &ep->fid->fid, 0));
	FT_RETURNS(fi_mr_bind(mr, &ep->av->fid, 0), -FI_EINVAL);
	FT_RETURNS(fi_mr_bind(mr, NULL, 0), -FI_EINVAL);
	FT_RETURNS(
		fi_mr_bind(mr, &foreign->cntr[FT_SENDS]->fid, FI_REMOTE_WRITE),
		-FI_EDOMAIN);
	FT_RETURNS(fi_mr_bind(mr, cntr, FI_REMOTE_READ), -FI_EBADFLAGS);
	FT_OK(fi_mr_bind(mr, cntr, FI_REMOTE_WRITE));
	FT_RETURNS(fi_mr_bind(mr, cntr, FI_REMOTE_WRITE), -FI_EINVAL);
}

static void alias_passes_calls_on(void)
{
	struct ft_ep *ep = ft_open(.disabled = true);
	struct fid_ep *alias = NULL;
	struct fid_cntr *cntr;
	void *ops = NULL;

	FT_OK(fi_cntr_open(ep->domain, NULL, &cntr, NULL));
	FT_OK(fi_ep_alias(ep->fid, &alias, FI_TRANSMIT));
	FT_OK(fi_ep_bind(alias, &cntr->fid, FI_RECV));
	FT_OK(fi_open_ops(&alias->fid, FI_SMR_JOURNAL_OPS, 0, &ops, NULL));
	FT_CHECK(ops);
	FT_OK(fi_enable(alias));
	FT_OK(fi_close(&alias->fid));
	talk_to_itself(ep);
	FT_EQ(fi_cntr_read(cntr), 1);
	FT_OK(fi_close(&ep->fid->fid));
	ep->fid = NULL;
	FT_OK(fi_close(&cntr->fid));
}

static struct ft_ep *inherited;

static void bind_and_enable_inherited(long unused)
{
	struct fid_ep *fid;

	FT_RETURNS(fi_enable(inherited->fid), -FI_EOPBADSTATE);
	FT_OK(fi_endpoint(inherited->domain, inherited->info, &fid, NULL));
	FT_RETURNS(fi_ep_bind(fid, &inherited->rx.fid->fid, FI_RECV),
		   -FI_EOPBADSTATE);
	FT_OK(fi_close(&fid->fid));
}

static void child_binds_nothing_inherited(void)
{
	inherited = ft_open(.disabled = true);
	ft_reap(ft_spawn(bind_and_enable_inherited, 0), 0);
	FT_OK(fi_enable(inherited->fid));
	talk_to_itself(inherited);
}

static const struct ft_case cases[] = {
	{FT_CASE(bad_bindings), .ranks = 1},
	{FT_CASE(options), .ranks = 1},
	{"wait_objects/none", wait_objects, .ranks = 1, .arg = FI_WAIT_NONE},
	{"wait_objects/unspec", wait_objects, .ranks = 1,
	 .arg = FI_WAIT_UNSPEC},
	{FT_CASE(wait_objects_need_descriptors), .ranks = 1},
	{FT_CASE(bad_attributes), .ranks = 1},
	{FT_CASE(shortest_ranges), .ranks = 1},
	{FT_CASE(hints_without_a_kind), .ranks = 1},
	{FT_CASE(domain_calls), .ranks = 1},
	{FT_CASE(region_calls), .ranks = 1},
	{FT_CASE(alias_passes_calls_on), .ranks = 1},
	{FT_CASE(child_binds_nothing_inherited), .ranks = 1},
};

FT_MAIN(cases)
