/* SPDX-License-Identifier: BSD-2-Clause */
/* Socket addresses, shm's addresses, datagrams and shared address vectors. */
#include <arpa/inet.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

#include "harness/child.h"
#include "harness/connection.h"
#include "harness/harness.h"
#include "harness/observe.h"

/* Reserved for documentation, so no machine has them. Nothing is sent. */
#define FOREIGN_V4 "192.0.2.1"
#define FOREIGN_V6 "2001:db8::1"

static int ask(uint32_t format, const char *node, const char *service,
	       uint64_t flags, struct fi_info **info)
{
	struct fi_info *hints =
		ft_hints(&(struct ft_options){.addr_format = format});
	int ret = fi_getinfo(FT_API, node, service, flags, hints, info);

	fi_freeinfo(hints);
	return ret;
}

static struct sockaddr_in v4(const char *ip, unsigned port)
{
	return (struct sockaddr_in){.sin_family = AF_INET,
				    .sin_port = htons(port),
				    .sin_addr.s_addr = inet_addr(ip)};
}

static unsigned port_of(const void *name)
{
	struct sockaddr_in addr;

	memcpy(&addr, name, sizeof(addr));
	return ntohs(addr.sin_port);
}

static void free_ports(void)
{
	struct ft_ep *ep =
		ft_join(.addr_format = ft_arg, .caps = FI_TAGGED | FI_SOURCE);
	size_t len = 0;

	FT_RETURNS(fi_getname(&ep->fid->fid, NULL, &len), -FI_ETOOSMALL);
	FT_EQ(len, ft_arg == FI_SOCKADDR_IN6 ? sizeof(struct sockaddr_in6) :
					       sizeof(struct sockaddr_in));
	FT_CHECK(port_of(ep->name));
	ft_send_checked(ep, !ft_rank, 200, 1);
	FT_EQ(ft_recv_checked(ep, FI_ADDR_UNSPEC, 200, 1).source, !ft_rank);
}

/* A port is one endpoint, under each of the machine's addresses and formats. */
static void one_space_of_ports(void)
{
	struct ft_ep *ep = ft_open(.addr_format = FI_SOCKADDR),
		     *text = ft_open(0);
	struct sockaddr_in addr = v4("127.0.0.9", port_of(ep->name)), found;
	struct ft_ep *rival = ft_open(.sibling = ep, .disabled = true,
				      .addr_format = FI_SOCKADDR);
	char service[8], printed[64], wanted[64];
	size_t len = sizeof(found);
	fi_addr_t at;

	snprintf(service, sizeof(service), "%u", port_of(ep->name));
	FT_EQ(fi_av_insertsvc(text->av, "localhost", service, &at, 0, NULL), 1);
	ft_send_checked(text, at, 32, 1);
	ft_recv_checked(ep, FI_ADDR_UNSPEC, 32, 1);
	at = ft_insert(ep, (char *) &addr);
	ft_send_checked(ep, at, 32, 2);
	ft_recv_checked(ep, FI_ADDR_UNSPEC, 32, 2);
	FT_OK(fi_av_lookup(ep->av, at, &found, &len));
	FT_CHECK(!memcmp(&found, &addr, sizeof(addr)));
	len = sizeof(printed);
	snprintf(wanted, len, "fi_sockaddr_in://127.0.0.9:%s", service);
	FT_CHECK(!strcmp(fi_av_straddr(ep->av, &addr, printed, &len), wanted));
	FT_RETURNS(fi_setname(&rival->fid->fid, &addr, sizeof(addr)),
		   -FI_EADDRINUSE);
}

/* An IPv4 address in IPv6's form is the same machine. */
static void mapped_address(void)
{
	struct ft_ep *ep = ft_open(.addr_format = FI_SOCKADDR_IN6);
	struct sockaddr_in6 addr = {.sin6_family = AF_INET6,
				    .sin6_port = htons(port_of(ep->name))};
	char printed[64], wanted[64];
	size_t len = sizeof(printed);

	inet_pton(AF_INET6, "::ffff:127.0.0.1", &addr.sin6_addr);
	ft_send_checked(ep, ft_insert(ep, (char *) &addr), 32, 1);
	ft_recv_checked(ep, FI_ADDR_UNSPEC, 32, 1);
	snprintf(wanted, len, "fi_sockaddr_in6://[::ffff:127.0.0.1]:%u",
		 port_of(ep->name));
	FT_CHECK(!strcmp(fi_av_straddr(ep->av, &addr, printed, &len), wanted));
	addr.sin6_family = AF_UNIX;
	FT_CHECK(!strcmp(fi_av_straddr(ep->av, &addr, printed, &len),
			 "fi_sockaddr://?"));
}

static void node_and_port(void)
{
	struct sockaddr_in wanted = v4("127.0.0.1", 9228);
	struct fi_info *info;

	FT_OK(ask(FI_SOCKADDR, "localhost", "9228", 0, &info));
	FT_EQ(info->addr_format, FI_SOCKADDR_IN);
	FT_EQ(info->dest_addrlen, sizeof(wanted));
	FT_CHECK(!memcmp(info->dest_addr, &wanted, sizeof(wanted)));
	FT_EQ(port_of(info->src_addr), 0);
	fi_freeinfo(info);
	FT_OK(ask(FI_SOCKADDR, "::1", "9228", FI_SOURCE, &info));
	FT_EQ(info->addr_format, FI_SOCKADDR_IN6);
	FT_CHECK(port_of(info->src_addr) == 9228 && !info->dest_addr);
	fi_freeinfo(info);
}

static void bad_socket_addresses(void)
{
	struct sockaddr_in given[] = {
		v4(FOREIGN_V4, 9), v4("127.0.0.1", 0), {0}, v4("127.0.0.1", 9)};
	int wanted[] = {FI_EADDRNOTAVAIL, FI_EINVAL, FI_EINVAL, 0}, got[4];
	struct fi_info *info;
	struct ft_ep *ep;

	ft_keep_warnings();
	ep = ft_open(.addr_format = FI_SOCKADDR_IN, .disabled = true);
	FT_EQ(fi_av_insert(ep->av, given, 4, NULL, FI_SYNC_ERR, got), 1);
	FT_CHECK(!memcmp(got, wanted, sizeof(got)));
	FT_EQ(ft_warnings("\"" FOREIGN_V4 "\" is not this machine"), 1);
	FT_RETURNS(fi_setname(&ep->fid->fid, &given[0], sizeof(*given)),
		   -FI_EADDRNOTAVAIL);
	FT_RETURNS(fi_setname(&ep->fid->fid, &given[3], 4), -FI_EINVAL);
	FT_RETURNS(ask(FI_SOCKADDR, FOREIGN_V6, "9", 0, &info), -FI_ENODATA);
	FT_RETURNS(ask(FI_SOCKADDR_IN, "::1", "9", 0, &info), -FI_ENODATA);
	FT_RETURNS(ask(FI_SOCKADDR, NULL, "65536", 0, &info), -FI_ENODATA);
	FT_RETURNS(ask(FI_SOCKADDR, NULL, "name", 0, &info), -FI_ENODATA);
}

static void stranger_has_a_port(void)
{
	struct ft_ep *ep = ft_open(.addr_format = FI_SOCKADDR_IN,
				   .caps = FI_TAGGED | FI_SOURCE_ERR);
	struct ft_ep *stranger = ft_open(.addr_format = FI_SOCKADDR_IN);
	struct ft_done done;
	char byte;

	ft_send_checked(stranger, ft_insert(stranger, ep->name), 1, 0);
	ft_recv(ep, &byte, 1, FI_ADDR_UNSPEC);
	done = ft_await_error(&ep->rx, &byte, FI_EADDRNOTAVAIL);
	FT_EQ(done.err_data_size, sizeof(struct sockaddr_in));
	FT_CHECK(!memcmp(done.err_data, stranger->name, done.err_data_size));
}

static void connect_to_a_port(void)
{
	struct ft_options options = {.addr_format = FI_SOCKADDR_IN};
	struct ft_ep *ep = ft_open(.type = FI_EP_MSG,
				   .addr_format = FI_SOCKADDR_IN),
		     *accepted;
	struct ft_listener listener;

	FT_OK(ft_listener_open(&listener, options));
	FT_OK(fi_connect(ep->fid, listener.name, NULL, 0));
	accepted =
		ft_open(.info = ft_await_event(listener.eq, FI_CONNREQ).info);
	FT_EQ(port_of(accepted->info->dest_addr), port_of(ep->name));
	FT_EQ(port_of(accepted->name), port_of(listener.name));
	FT_OK(fi_accept(accepted->fid, NULL, 0));
	ft_await_event(ep->eq, FI_CONNECTED);
	ft_send_checked(ep, 0, 32, 1);
	ft_recv_checked(accepted, 0, 32, 1);
	ft_listener_close(&listener);
}

static void shm_addresses(void)
{
	static const char *const prefixes[] = {"fi_shm://", "fi_ns://",
					       "fi_ns://localhost:"};
	char name[FT_NAME_SIZE], given[2 * FT_NAME_SIZE];
	struct fi_info *info;
	struct ft_ep *ep;

	ft_name(name, "shm");
	for (size_t i = 0; i < FT_COUNT(prefixes); i++) {
		snprintf(given, sizeof(given), "%s%s", prefixes[i],
			 name + strlen("fi_smr://"));
		FT_OK(ask(0, given, NULL, FI_SOURCE, &info));
		ep = ft_open(.info = info);
		FT_CHECK(!strcmp(ep->name, name));
		ft_send_checked(ep, ft_insert(ep, given), 32, i);
		ft_recv_checked(ep, FI_ADDR_UNSPEC, 32, i);
		ft_close(ep);
		ep = ft_open(.name = given);
		FT_CHECK(!strcmp(ep->name, name));
		ft_close(ep);
	}
	FT_RETURNS(ask(0, "fi_shm://a/b", NULL, 0, &info), -FI_ENODATA);
}

static void datagrams(void)
{
	struct ft_ep *ep = ft_join(.type = FI_EP_DGRAM);

	FT_EQ(ep->info->ep_attr->type, FI_EP_DGRAM);
	FT_EACH_SIZE(len) {
		if (ft_rank)
			ft_send_checked(ep, 0, len, len);
		else
			ft_recv_checked(ep, FI_ADDR_UNSPEC, len, len);
	}
}

static void datagram_to_nobody(void)
{
	struct ft_ep *ep = ft_open(.type = FI_EP_DGRAM), *late;
	char name[FT_NAME_SIZE];

	ft_name(name, "late");
	ft_send_checked(ep, ft_insert(ep, name), 200, 1);
	FT_RETURNS(fi_inject(ep->fid, "", 0, 99), -FI_EINVAL);
	late = ft_open(.type = FI_EP_DGRAM, .name = name);
	ft_send_checked(ep, 0, 32, 1);
	ft_recv_checked(late, FI_ADDR_UNSPEC, 32, 1);
}

static int open_vector(struct ft_ep *ep, struct fi_av_attr *attr,
		       struct fid_av **av)
{
	static char name[FT_NAME_SIZE];

	ft_name(name, "a vector/of any name");
	attr->name = name;
	return fi_av_open(ep->domain, attr, av, NULL);
}

/* Gives an endpoint the shared vector in place of its own. */
static struct ft_ep *open_on_vector(struct fi_av_attr *attr)
{
	const uint64_t caps = FI_TAGGED | FI_SOURCE | FI_SHARED_AV;
	struct ft_ep *home = ft_open(.caps = caps), shared = *home;

	FT_OK(open_vector(home, attr, &shared.av));
	return ft_open(.caps = caps, .sibling = &shared);
}

static void close_with_vector(struct ft_ep *ep)
{
	struct fid_av *av = ep->av;

	ft_close(ep);
	FT_OK(fi_close(&av->fid));
}

/* The ranks race to create it, and each inserts only itself. */
static void shared_vector(void)
{
	struct fi_av_attr attr = {0};
	struct ft_ep *ep = open_on_vector(&attr);
	fi_addr_t mine = ft_insert(ep, ep->name), *all = attr.map_addr;
	fi_addr_t next = (mine + 1) % ft_ranks, last = ft_ranks - 1;
	size_t len = 0;

	ft_barrier();
	for (int i = 0; i < ft_ranks; i++)
		FT_EQ(all[i], i);
	FT_EQ(all[ft_ranks], FI_ADDR_NOTAVAIL);
	ft_send_checked(ep, all[next], 200, next);
	FT_EQ(ft_recv_checked(ep, FI_ADDR_UNSPEC, 200, mine).source,
	      (mine + last) % ft_ranks);
	ft_barrier();
	if (!ft_rank)
		FT_OK(fi_av_remove(ep->av, &last, 1, 0));
	ft_barrier();
	FT_RETURNS(fi_av_lookup(ep->av, last, NULL, &len), -FI_EINVAL);
	FT_RETURNS(fi_av_remove(ep->av, &last, 1, 0), -FI_EINVAL);
	FT_EQ(all[last], FI_ADDR_NOTAVAIL);
	close_with_vector(ep);
}

static void vector_outlives_its_creator(void)
{
	struct fi_av_attr attr = {.flags = ft_rank ? FI_READ : 0};
	struct ft_ep *ep = ft_open(0);
	char name[FT_NAME_SIZE];
	size_t len = sizeof(name);
	struct fid_av *av, *again;
	fi_addr_t first = 0;

	if (!ft_rank) {
		FT_OK(open_vector(ep, &attr, &av));
		FT_EQ(fi_av_insert(av, "fi_smr://kept", 1, NULL, 0, NULL), 1);
		ft_barrier_idle();
		ft_barrier_idle();
		ft_allow_death(0);
		raise(SIGKILL);
	}
	ft_barrier_idle();
	FT_OK(open_vector(ep, &attr, &av));
	ft_barrier_idle();
	ft_await_exit(0);
	FT_OK(open_vector(ep, &attr, &again));
	FT_OK(fi_av_lookup(again, first, name, &len));
	FT_CHECK(!strcmp(name, "fi_smr://kept"));
	FT_RETURNS(fi_av_insert(av, name, 1, NULL, 0, NULL), -FI_EPERM);
	FT_RETURNS(fi_av_remove(av, &first, 1, 0), -FI_EPERM);
	FT_OK(fi_close(&av->fid));
	FT_OK(fi_close(&again->fid));
	FT_RETURNS(open_vector(ep, &attr, &av), -FI_ENOENT);
}

static struct fid_av *inherited;

static void close_inherited_vector(long unused)
{
	FT_OK(fi_close(&inherited->fid));
}

static void vector_outlives_a_child(void)
{
	struct fi_av_attr attr = {0};
	struct ft_ep *ep = ft_open(0);
	char name[FT_NAME_SIZE];
	size_t len = sizeof(name);
	struct fid_av *again;

	FT_OK(open_vector(ep, &attr, &inherited));
	FT_EQ(fi_av_insert(inherited, "fi_smr://kept", 1, NULL, 0, NULL), 1);
	ft_reap(ft_spawn(close_inherited_vector, 0), 0);
	attr.flags = FI_READ;
	FT_OK(open_vector(ep, &attr, &again));
	FT_OK(fi_av_lookup(again, 0, name, &len));
	FT_CHECK(!strcmp(name, "fi_smr://kept"));
	FT_OK(fi_close(&again->fid));
	FT_OK(fi_close(&inherited->fid));
}

static void vector_fills_up(void)
{
	struct fi_av_attr attr = {.count = 10000},
			  ids = {.flags = FI_AV_USER_ID};
	struct ft_ep *ep = ft_open(0);
	struct fid_av *av;
	int status = 0;

	FT_RETURNS(open_vector(ep, &ids, &av), -FI_EBADFLAGS);
	FT_OK(open_vector(ep, &attr, &av));
	for (size_t i = 0; i < 2 * attr.count; i++)
		FT_EQ(fi_av_insert(av, ep->name, 1, NULL, 0, NULL), 1);
	FT_EQ(fi_av_insert(av, ep->name, 1, NULL, FI_SYNC_ERR, &status), 0);
	FT_EQ(status, FI_ENOSPC);
	FT_OK(fi_close(&av->fid));
}

static const struct ft_case cases[] = {
	{"free_ports", free_ports, .arg = FI_SOCKADDR},
	{"free_ports_v4", free_ports, .arg = FI_SOCKADDR_IN},
	{"free_ports_v6", free_ports, .arg = FI_SOCKADDR_IN6},
	{FT_CASE(one_space_of_ports), .ranks = 1},
	{FT_CASE(mapped_address), .ranks = 1},
	{FT_CASE(node_and_port), .ranks = 1},
	{FT_CASE(bad_socket_addresses), .ranks = 1},
	{FT_CASE(stranger_has_a_port), .ranks = 1},
	{FT_CASE(connect_to_a_port), .ranks = 1},
	{FT_CASE(shm_addresses), .ranks = 1},
	{FT_CASE(datagrams), .variants = ft_cma_on_off},
	{FT_CASE(datagram_to_nobody), .ranks = 1},
	{FT_CASE(shared_vector), .ranks = 4},
	{FT_CASE(vector_outlives_its_creator)},
	{FT_CASE(vector_outlives_a_child), .ranks = 1},
	{FT_CASE(vector_fills_up), .ranks = 1},
};

FT_MAIN(cases)
