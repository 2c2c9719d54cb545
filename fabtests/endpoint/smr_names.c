/* SPDX-License-Identifier: BSD-2-Clause */
/* Endpoint names, and the address vectors that hold them. */
#include <stdio.h>
#include <string.h>

#include "harness/harness.h"

#define MANY 3000

static ssize_t try_inject(struct ft_ep *ep, fi_addr_t to)
{
	return FT_RETRY(fi_tinject(ep->fid, NULL, 0, to, 0));
}

static void getname(void)
{
	struct ft_ep *ep = ft_open(0), *other = ft_open(0);
	char *name = ft_alloc(FT_NAME_SIZE + 8);
	size_t size = 0;

	FT_EQ(ep->info->addr_format, FI_ADDR_STR);
	FT_RETURNS(fi_getname(&ep->fid->fid, NULL, &size), -FI_ETOOSMALL);
	FT_EQ(size, FT_NAME_SIZE);
	size = 4;
	FT_RETURNS(fi_getname(&ep->fid->fid, name, &size), -FI_ETOOSMALL);
	ft_verify_blank(name + 4, FT_NAME_SIZE);
	size = FT_NAME_SIZE + 8;
	FT_OK(fi_getname(&ep->fid->fid, name, &size));
	FT_EQ(size, FT_NAME_SIZE);
	FT_CHECK(!strncmp(name, "fi_smr://", 9));
	for (size_t i = strlen(name); i < FT_NAME_SIZE; i++)
		FT_EQ(name[i], 0);
	FT_CHECK(strcmp(name, other->name) != 0);
}

/* Setting and enabling may each be the step that finds the name taken. */
static int take_name(struct ft_ep *ep, char *name)
{
	int ret = fi_setname(&ep->fid->fid, name, strlen(name) + 1);

	return ret ? ret : fi_enable(ep->fid);
}

static void name_in_use(void)
{
	char name[FT_NAME_SIZE], spare[FT_NAME_SIZE];
	struct ft_ep *ep;

	ft_name(name, "taken");
	ft_name(spare, "spare");
	if (!ft_rank) {
		ep = ft_open(.name = name);
		FT_CHECK(!memcmp(ep->name, name, FT_NAME_SIZE));
		FT_RETURNS(take_name(ft_open(.disabled = true), name),
			   -FI_EADDRINUSE);
		ft_barrier();
		ft_recv_checked(ep, FI_ADDR_UNSPEC, 8, 0);
		ft_close(ep);
		ft_open(.name = name);
		return;
	}
	ft_barrier();
	ep = ft_open(.disabled = true);
	FT_RETURNS(take_name(ep, name), -FI_EADDRINUSE);
	FT_OK(take_name(ep, spare));
	ft_send_checked(ep, ft_insert(ep, name), 8, 0);
}

static void inserted_before_its_owner(void)
{
	char name[FT_NAME_SIZE];

	ft_name(name, "late");
	if (ft_rank) {
		ft_barrier();
		struct ft_ep *ep = ft_open(.name = name);

		ft_barrier();
		ft_recv_checked(ep, FI_ADDR_UNSPEC, FT_LONG, 0);
		ft_expect_none(&ep->rx);
		return;
	}
	struct ft_ep *ep = ft_open(0);
	fi_addr_t addr = ft_insert(ep, name);

	FT_RETURNS(try_inject(ep, addr), -FI_EHOSTUNREACH);
	FT_RETURNS(try_inject(ep, addr), -FI_EHOSTUNREACH);
	ft_expect_none(&ep->tx);
	ft_barrier();
	ft_barrier();
	ft_send_checked(ep, addr, FT_LONG, 0);
}

/* Each owner of a name gets its own messages and none of the last one's. */
static void name_changes_hands(void)
{
	struct ft_ep *ep = ft_rank ? NULL : ft_open(0);
	char name[FT_NAME_SIZE];

	ft_name(name, "heir");
	if (!ft_rank)
		FT_EQ(ft_insert(ep, name), 0);
	for (uint64_t owner = 1; owner <= 5; owner++) {
		if (ft_rank)
			ep = ft_open(.name = name);
		ft_barrier();
		if (ft_rank) {
			ft_recv_checked(ep, FI_ADDR_UNSPEC, FT_LONG, owner);
			ft_recv(ep, NULL, .flags = FI_PEEK, .ignore = ~0ULL,
				.context = ep);
			ft_await_error(&ep->rx, ep, FI_ENOMSG);
		} else {
			ft_send_checked(ep, 0, FT_LONG, owner);
		}
		ft_barrier();
		if (!ft_rank)
			FT_OK(try_inject(ep, 0));
		ft_barrier();
		if (ft_rank)
			ft_close(ep);
	}
}

static void remove_and_reinsert(void)
{
	struct ft_ep *ep =
		ft_join(.caps = FI_TAGGED | FI_SOURCE, .av_type = ft_arg);
	fi_addr_t peer = !ft_rank;
	char name[FT_NAME_SIZE];
	size_t size = sizeof(name);

	FT_OK(fi_av_lookup(ep->av, peer, name, &size));
	for (int round = 0; round < 3; round++) {
		ft_send_checked(ep, peer, FT_LONG, 1);
		ft_send_checked(ep, peer, 8, 2);
		FT_EQ(ft_recv_checked(ep, peer, FT_LONG, 1).source, peer);
		FT_OK(fi_av_remove(ep->av, &peer, 1, 0));
		FT_RETURNS(try_inject(ep, peer), -FI_EINVAL);
		FT_RETURNS(fi_av_remove(ep->av, &peer, 1, 0), -FI_EINVAL);
		FT_EQ(ft_recv_checked(ep, FI_ADDR_UNSPEC, 8, 2).source,
		      FI_ADDR_NOTAVAIL);
		FT_EQ(ft_insert(ep, name), peer);
	}
}

static void slot_goes_to_another_peer(void)
{
	struct ft_ep *ep = ft_open(0), *first = ft_open(0);
	struct ft_ep *second = ft_open(0);
	fi_addr_t addr = ft_insert(ep, first->name);

	ft_send_checked(ep, addr, 8, 1);
	FT_OK(fi_av_remove(ep->av, &addr, 1, 0));
	FT_EQ(ft_insert(ep, second->name), addr);
	ft_send_checked(ep, addr, 8, 2);
	ft_recv_checked(first, FI_ADDR_UNSPEC, 8, 1);
	ft_recv_checked(second, FI_ADDR_UNSPEC, 8, 2);
}

static void removal_keeps_transfers(void)
{
	struct ft_ep *ep = ft_meet(ft_join(0));
	void *out = ft_payload(FT_LONG, 1);
	fi_addr_t peer = !ft_rank;

	ft_send(ep, out, FT_LONG, peer, FI_MATCH_COMPLETE, .tag = 1);
	FT_OK(fi_av_remove(ep->av, &peer, 1, 0));
	ft_barrier();
	ft_recv_checked(ep, FI_ADDR_UNSPEC, FT_LONG, 1);
	ft_await(&ep->tx, out);
}

/* ft_arg chooses between packed strings and a stride of FT_NAME_SIZE. */
static void vector_grows(void)
{
	struct ft_ep *ep = ft_open(0);
	char *names = ft_alloc(MANY * FT_NAME_SIZE), *at = names;
	char name[FT_NAME_SIZE], label[16];
	size_t size = sizeof(name);

	for (int i = 0; i < MANY; i++) {
		snprintf(label, sizeof(label), "%d", i);
		ft_name(at, label);
		at += ft_arg ? strlen(at) + 1 : FT_NAME_SIZE;
	}
	FT_EQ(fi_av_insert(ep->av, names, MANY, NULL, 0, NULL), MANY);
	FT_OK(fi_av_lookup(ep->av, MANY - 1, name, &size));
	FT_EQ(size, FT_NAME_SIZE);

	struct ft_ep *last = ft_open(.name = name);

	FT_CHECK(!strcmp(strrchr(name, '-') + 1, label));
	ft_send_checked(ep, MANY - 1, 8, 0);
	ft_recv_checked(last, FI_ADDR_UNSPEC, 8, 0);
	FT_EQ(ft_insert(ep, ep->name), MANY);
}

static void lookup_and_straddr(void)
{
	struct ft_ep *ep = ft_open(0);
	fi_addr_t addr = ft_insert(ep, ep->name);
	char *shorter = ft_alloc(8), text[FT_NAME_SIZE];
	size_t size = 8;

	FT_OK(fi_av_lookup(ep->av, addr, shorter, &size));
	FT_EQ(size, FT_NAME_SIZE);
	FT_RETURNS(fi_av_lookup(ep->av, addr + 1, text, &size), -FI_EINVAL);
	FT_CHECK(!strcmp(fi_av_straddr(ep->av, ep->name, text, &size),
			 ep->name));
	size = 8;
	FT_CHECK(!strcmp(fi_av_straddr(ep->av, ep->name, shorter, &size),
			 "fi_smr:"));
	FT_CHECK(size > strlen(ep->name));
}

static void refuse_address(struct ft_ep *ep, char *name, int err)
{
	struct ft_ep *unnamed = ft_open(.disabled = true);
	fi_addr_t addr = 0;
	int status = 0;

	FT_EQ(fi_av_insert(ep->av, name, 1, &addr, FI_SYNC_ERR, &status), 0);
	FT_EQ(addr, FI_ADDR_NOTAVAIL);
	FT_EQ(status < 0 ? -status : status, err);
	FT_RETURNS(take_name(unnamed, name), -err);
	ft_close(unnamed);
}

static void bad_addresses(void)
{
	struct ft_ep *ep = ft_open(0);
	char name[2 * FT_NAME_SIZE] = "fi_smr://", *host;

	refuse_address(ep, name, FI_EINVAL);
	memset(name + strlen(name), 'x', FT_NAME_SIZE);
	refuse_address(ep, name, FI_EINVAL);
	refuse_address(ep, strcpy(name, "fi_tcp://other"), FI_EINVAL);
	refuse_address(ep, strcpy(name, "fi_smr://a\033[2J"), FI_EINVAL);

	host = strchr(strcpy(name, ep->name), '@');
	FT_CHECK(host);
	host[1] = host[1] == '0' ? '1' : '0';
	refuse_address(ep, name, FI_EADDRNOTAVAIL);
	FT_EQ(ft_insert(ep, ep->name), 0);
}

static struct fi_info *resolve(const char *node, const char *service,
			       uint64_t flags)
{
	struct fi_info *hints = ft_hints(&(struct ft_options){0}), *info;

	FT_OK(fi_getinfo(FT_API, node, service, flags, hints, &info));
	fi_freeinfo(hints);
	return info;
}

static void node_and_service(void)
{
	char name[FT_NAME_SIZE];

	ft_name(name, "service");
	const char *service = strrchr(name, '/') + 1;
	struct fi_info *info = ft_rank ? resolve("localhost", service, 0) :
					 resolve(NULL, service, FI_SOURCE);
	struct ft_ep *ep = ft_open(.info = info);

	ft_barrier();
	if (ft_rank)
		ft_send_checked(ep, ft_insert(ep, info->dest_addr), 8, 0);
	else
		ft_recv_checked(ep, FI_ADDR_UNSPEC, 8, 0);
}

static const struct ft_case cases[] = {
	{FT_CASE(getname), .ranks = 1},
	{FT_CASE(name_in_use)},
	{FT_CASE(inserted_before_its_owner)},
	{FT_CASE(name_changes_hands), ft_cma_on_off},
	{"reinsert_in_table", remove_and_reinsert, .arg = FI_AV_TABLE},
	{"reinsert_in_map", remove_and_reinsert, .arg = FI_AV_MAP},
	{FT_CASE(slot_goes_to_another_peer), .ranks = 1},
	{FT_CASE(removal_keeps_transfers), ft_cma_on_off},
	{"insert_strided", vector_grows, .ranks = 1},
	{"insert_packed", vector_grows, .ranks = 1, .arg = true},
	{FT_CASE(lookup_and_straddr), .ranks = 1},
	{FT_CASE(bad_addresses), .ranks = 1},
	{FT_CASE(node_and_service)},
};

FT_MAIN(cases)
