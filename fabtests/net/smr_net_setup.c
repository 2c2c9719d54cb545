/* SPDX-License-Identifier: BSD-2-Clause */
/* When a carrier opens, what it costs, and what refuses a remote peer. */
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "harness/harness.h"
#include "harness/heap.h"

#define CROWD 100000
#define SECRET_AT 8

static int count_ports(void)
{
	int count = 0;

	for (int fd = 0; fd < 256; fd++) {
		struct sockaddr_storage address = {0};
		socklen_t len = sizeof(address);

		getsockname(fd, (struct sockaddr *) &address, &len);
		count += address.ss_family == AF_INET ||
			 address.ss_family == AF_INET6;
	}
	return count;
}

/* The argument says whether the environment calls for a carrier. */
static void ports(void)
{
	int before = count_ports();
	struct ft_ep *ep;

	setenv("FI_SMR_NETWORK_DOMAIN", "lo", 1);
	ep = ft_meet(ft_join(.caps = FI_TAGGED | FI_REMOTE_COMM));
	FT_EQ(!!(ep->info->caps & FI_REMOTE_COMM), ft_arg);
	FT_EQ(count_ports() - before, ft_arg);
	ft_barrier();
	ft_close(ep);
	FT_EQ(count_ports(), before);
}

static const struct ft_variant one_machine[] = {
	{"plain", ""},
	{"ompi", "OMPI_COMM_WORLD_SIZE=4 OMPI_COMM_WORLD_LOCAL_SIZE=4"},
	{"hydra", "PMI_SIZE=4 MPI_LOCALNRANKS=4 SLURM_STEP_NUM_NODES=2"},
	{"slurm", "PMI_SIZE=4 SLURM_STEP_NUM_NODES=1"},
	{"none", "SLURM_STEP_NUM_NODES=2 FI_SMR_NETWORK=none"},
	{0},
};

static const struct ft_variant many_machines[] = {
	{"ompi", "OMPI_COMM_WORLD_SIZE=4 OMPI_COMM_WORLD_LOCAL_SIZE=2"},
	{"hydra", "PMI_SIZE=4 MPI_LOCALNRANKS=2"},
	{"slurm", "SLURM_STEP_NUM_NODES=2"},
	{0},
};

static size_t heap_in_use(void)
{
	struct mallinfo2 info = mallinfo2();

	return info.uordblks + info.hblkhd;
}

/* The crowd are copies of one real address with other secrets. */
static void idle_peers(void)
{
	struct ft_ep *ep = ft_join(0);
	char(*names)[FT_NAME_SIZE] = calloc(CROWD, FT_NAME_SIZE);
	char found[FT_NAME_SIZE];
	size_t len = FT_NAME_SIZE, before, fds = ft_open_fds();

	FT_OK(fi_av_lookup(ep->av, !ft_rank, names[0], &len));
	for (uint64_t i = CROWD; i--;) {
		uint64_t secret = i + 1;

		memmove(names[i], names[0], FT_NAME_SIZE);
		memcpy(names[i] + SECRET_AT, &secret, sizeof(secret));
	}
	before = heap_in_use();
	FT_EQ(fi_av_insert(ep->av, names, CROWD, NULL, 0, NULL), CROWD);
	FT_EQ(ft_open_fds(), fds);
	FT_OK(fi_av_lookup(ep->av, CROWD + 1, found, &len));
	FT_CHECK(!memcmp(found, names[CROWD - 1], len));
	ft_barrier();
	ft_meet(ep);
	if (!ft_rank && !FT_SANITIZED)
		printf("  %zu bytes for each idle peer\n",
		       (heap_in_use() - before) / CROWD);
	FT_CHECK(heap_in_use() - before < (size_t) CROWD * 1024);
	free(names);
}

static int told_fd;

static void keep_stderr(void)
{
	told_fd = memfd_create("stderr", 0);
	FT_EQ(dup2(told_fd, STDERR_FILENO), STDERR_FILENO);
}

static void expect_told(const char *text)
{
	char told[2048] = "";

	FT_CHECK(pread(told_fd, told, sizeof(told) - 1, 0) >= 0);
	if (!strstr(told, text))
		FT_FAIL("standard error lacks \"%s\": %s", text, told);
}

/* Rank 1 is on the network, and only lends its address to rank 0. */
static bool borrow_address(char name[FT_NAME_SIZE])
{
	if (ft_rank) {
		ft_tell(0, ft_open(0)->name, FT_NAME_SIZE);
		return false;
	}
	ft_hear_idle(1, name, FT_NAME_SIZE);
	keep_stderr();
	return true;
}

static void expect_refusal(struct ft_ep *ep, const char *name)
{
	int status;

	FT_CHECK(!(ep->info->caps & FI_REMOTE_COMM));
	FT_EQ(fi_av_insert(ep->av, name, 1, NULL, FI_SYNC_ERR, &status), 0);
	FT_EQ(status, FI_EADDRNOTAVAIL);
	expect_told("is on another host");
	expect_told("FI_SMR_NETWORK");
}

static void without_carrier(void)
{
	char name[FT_NAME_SIZE];

	if (!borrow_address(name))
		return;
	setenv("FI_SMR_NETWORK", "none", 1);
	expect_refusal(ft_open(0), name);
}

static void foreign_text_address(void)
{
	keep_stderr();
	expect_refusal(ft_open(0), "fi_smr://1-2@0123456789abcdef");
}

static void journal(void)
{
	const char *dir = ft_shared_dir();
	char name[FT_NAME_SIZE];

	if (!borrow_address(name))
		return;
	setenv("FI_SMR_JOURNAL_DIR", dir, 1);
	expect_refusal(ft_open(0), name);
	expect_told("journal");
}

static void restored_journal(void)
{
	struct fi_smr_run run = {.sender = "fi_smr://old", .journal = 1};
	struct fi_smr_journal_ops *ops;
	char name[FT_NAME_SIZE];
	struct ft_ep *ep;

	if (!borrow_address(name))
		return;
	ep = ft_open(.disabled = true);
	FT_OK(fi_open_ops(&ep->fid->fid, FI_SMR_JOURNAL_OPS, 0, (void **) &ops,
			  NULL));
	FT_OK(ops->restore(ep->fid, &run, 0));
	FT_OK(fi_enable(ep->fid));
	FT_RETURNS(fi_inject(ep->fid, "", 1, ft_insert(ep, name)),
		   -FI_EOPNOTSUPP);
	expect_told("journal");
}

static void connection(void)
{
	char name[FT_NAME_SIZE];
	struct ft_ep *ep;

	if (!borrow_address(name))
		return;
	ep = ft_open(.type = FI_EP_MSG);
	FT_CHECK(!(ep->info->caps & FI_REMOTE_COMM));
	FT_RETURNS(fi_connect(ep->fid, name, NULL, 0), -FI_EADDRNOTAVAIL);
	expect_told("connection");
}

static void chosen_name(void)
{
	char name[FT_NAME_SIZE], own[FT_NAME_SIZE];
	int before = count_ports();
	struct ft_ep *ep;

	if (!borrow_address(name))
		return;
	ft_name(own, "chosen");
	ep = ft_open(.name = own);
	FT_EQ(count_ports(), before);
	FT_RETURNS(fi_inject(ep->fid, "", 1, ft_insert(ep, name)),
		   -FI_EADDRNOTAVAIL);
	expect_told("chosen name");
}

static void shared_buffer(void)
{
	struct fi_smr_handle handle;
	size_t len;
	void *buf;

	heap_open(ft_join(0));
	if (ft_rank) {
		buf = heap_alloc(4096, FI_SMR_SHARED);
		FT_OK(HEAP(export_handle, buf, &handle));
		ft_tell(0, &handle, sizeof(handle));
		ft_barrier();
		FT_OK(HEAP(free, buf));
		return;
	}
	ft_hear(1, &handle, sizeof(handle));
	ft_keep_warnings();
	FT_RETURNS(HEAP(import_handle, &handle, 0, &buf, &len), -FI_ENOENT);
	FT_EQ(ft_warnings("no process holds such a buffer"), 1);
	ft_barrier();
}

static void damaged_address(void)
{
	struct ft_ep *ep = ft_open(0);
	int status;

	ep->name[1] = 49;
	FT_EQ(fi_av_insert(ep->av, ep->name, 1, NULL, FI_SYNC_ERR, &status), 0);
	FT_EQ(status, FI_EINVAL);
}

static void no_such_carrier(void)
{
	keep_stderr();
	FT_CHECK(!(ft_open(0)->info->caps & FI_REMOTE_COMM));
	expect_told("finds no network provider");
}

static const struct ft_variant bad_carriers[] = {
	{"provider", "FI_SMR_NETWORK=pigeon"},
	{"domain", "FI_SMR_NETWORK=auto FI_SMR_NETWORK_DOMAIN=loft"},
	{"itself", "FI_SMR_NETWORK=smr"},
	{0},
};

static const struct ft_case cases[] = {
	{"no_port", ports, .variants = one_machine},
	{"one_port", ports, .variants = many_machines, .arg = 1},
	{FT_CASE(idle_peers), .hosts = 2},
	{FT_CASE(without_carrier), .hosts = 2},
	{FT_CASE(foreign_text_address), .ranks = 1},
	{FT_CASE(journal), .hosts = 2},
	{FT_CASE(restored_journal), .hosts = 2},
	{FT_CASE(connection), .hosts = 2},
	{FT_CASE(chosen_name), .hosts = 2},
	{FT_CASE(shared_buffer), .hosts = 2},
	{FT_CASE(damaged_address), .hosts = 2, .ranks = 1},
	{FT_CASE(no_such_carrier), .variants = bad_carriers, .ranks = 1},
};

FT_MAIN(cases)
