/* SPDX-License-Identifier: BSD-2-Clause */
/* What the journal records, and what happens when it cannot. */
#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/resource.h>
#include <unistd.h>

#include "harness/journal.h"
#include "harness/sandbox.h"

#define SENDER 0
#define RECEIVER 1

static struct ft_ep *join(uint64_t caps)
{
	if (ft_rank == SENDER)
		ft_journal_enable();
	return ft_join(.caps = caps);
}

static void every_size(void)
{
	struct ft_ep *ep = join(0);
	char filter[64];

	FT_EACH_SIZE(len) {
		if (ft_rank == RECEIVER) {
			ft_recv_checked(ep, FI_ADDR_UNSPEC, len, len);
			continue;
		}
		ft_send_checked(ep, RECEIVER, len, len);
		snprintf(filter, sizeof(filter), "--tag %zu", len);
		FT_EQ(ft_journal_count(filter, "\"len\": %zu,", len), 1);
	}
	if (ft_rank == RECEIVER)
		return;
	FT_EQ(ft_journal_count("", "\"from\": \"%s\"", ep->name), FT_SIZES);
	FT_EQ(ft_journal_stat().st_mode & 0777, 0600);
	FT_EQ(ft_journal_stat().st_size < FT_LONG, ft_arg);
}

static void every_call(void)
{
	struct ft_ep *ep = join(FI_MSG | FI_TAGGED | FI_RMA);
	struct iovec pieces[] = {{"a", 1}, {"", 0}, {"bc", 2}};
	static char target[8];

	ft_register(ep, target, sizeof(target), FT_REMOTE, 1);
	ft_barrier();
	if (ft_rank == RECEIVER)
		return;
	FT_POST(fi_inject(ep->fid, "\x01", 1, RECEIVER));
	FT_POST(fi_tinjectdata(ep->fid, "\x02", 1, 77, RECEIVER, 5));
	ft_write(ep, target, sizeof(target), .peer = RECEIVER, .key = 1);
	ft_send(ep, NULL, .iov = pieces, .iov_count = 3, .peer = RECEIVER,
		.flags = FI_FENCE | FI_DELIVERY_COMPLETE);
	ft_drain(&ep->tx, 2);
	FT_POST(fi_inject(ep->fid, "\x03", 1, SENDER));
	FT_EQ(ft_journal_count("", "seq"), 4);
	FT_EQ(ft_journal_count("", "\"seq\": 0,"), 2);
	FT_EQ(ft_journal_count("", "\"msg\", \"len\": 1,"), 2);
	FT_EQ(ft_journal_count("", "\"tag\": 5, \"data\": 77,"), 1);
	FT_EQ(ft_journal_count("--hex", "\"payload\": \"616263\""), 1);
}

static void refusal_leaves_no_record(void)
{
	struct ft_ep *ep = ft_meet(join(0));
	long before, sent = 0;

	ft_barrier_idle();
	if (ft_rank == SENDER) {
		before = ft_journal_count("", "seq");
		while (!fi_inject(ep->fid, &sent, sizeof(sent), RECEIVER))
			sent++;
		for (int i = 0; i < 100; i++)
			FT_RETURNS(fi_inject(ep->fid, "", 1, RECEIVER),
				   -FI_EAGAIN);
		FT_CHECK(sent > 0);
		FT_EQ(ft_journal_count("", "seq"), before + sent);
	}
	ft_barrier_idle();
}

/* Whenever the kill comes, nothing that arrived is missing from the file. */
static void survives_a_kill(void)
{
	struct ft_ep *ep = join(0);
	char bytes[2000] = "";
	long received = 0, recorded;
	struct ft_done done;

	while (ft_rank == SENDER)
		FT_POST(fi_inject(ep->fid, bytes, sizeof(bytes), RECEIVER));
	for (;; received++) {
		if (received == 500)
			ft_kill(SENDER);
		FT_OK(fi_recv(ep->fid, bytes, sizeof(bytes), NULL, 0, bytes));
		if (received < 500)
			ft_await(&ep->rx, bytes);
		else if (!ft_poll(&ep->rx, &done))
			break;
	}
	recorded = ft_journal_count("", "seq");
	FT_CHECK(recorded == received || recorded == received + 1);
}

static char page[1000];

/* Sends until the journal is full. All that went out must be in it. */
static void fill(struct ft_ep *ep, off_t limit, long sent)
{
	ssize_t err;

	while (!(err = FT_RETRY(fi_inject(ep->fid, page, sizeof(page), 0))))
		sent++;
	FT_RETURNS(err, -FI_ENOSPC);
	FT_EQ(ft_journal_count("", "seq"), sent);
	FT_CHECK(ft_journal_stat().st_size <= limit);
	FT_CHECK(ft_journal_stat().st_size > limit - 8192);
	for (; sent; sent--) {
		FT_OK(fi_recv(ep->fid, page, sizeof(page), NULL, 0, page));
		ft_await(&ep->rx, page);
	}
	FT_OK(fi_recv(ep->fid, page, sizeof(page), NULL, 0, page));
	ft_expect_none(&ep->rx);
}

static void size_limit(void)
{
	fill(join(0), 300000, 0);
}

static void file_size_limit(void)
{
	const struct rlimit most = {4000000, 4000000};
	struct ft_ep *ep = join(0);

	/* The region counts as a file too, so contact comes first. */
	FT_POST(fi_inject(ep->fid, page, sizeof(page), 0));
	FT_OK(setrlimit(RLIMIT_FSIZE, &most));
	fill(ep, (off_t) most.rlim_cur, 1);
}

static void full_disk(void)
{
	ft_journal_enable();
	ft_journal_confine("1M");
	fill(ft_join(0), 1 << 20, 0);
}

static void unusable_directory(void)
{
	struct ft_ep *ep;

	FT_OK(rmdir(ft_journal_enable()));
	ep = ft_open(.disabled = true);
	FT_RETURNS(fi_enable(ep->fid), -FI_ENOENT);
	ft_journal_enable();
	FT_OK(fi_enable(ep->fid));
}

static void unwritable_directory(void)
{
	const char *dir = ft_journal_enable();

	ft_journal_confine("1M");
	ft_mount_tmpfs(dir, MS_RDONLY, "");
	FT_RETURNS(fi_enable(ft_open(.disabled = true)->fid), -EROFS);
}

static void file_for_each_incarnation(void)
{
	char name[FT_NAME_SIZE];

	ft_journal_enable();
	ft_name(name, "same");
	for (int life = 0; life < 3; life++) {
		struct ft_ep *ep = ft_open(.name = name);

		ft_send_checked(ep, ft_insert(ep, name), 8, life);
		ft_close(ep);
	}
	FT_EQ(ft_journal_count("", "\"seq\": 0,"), 3);
}

/* While it calls a lost recipient, every tick wakes a sleeping sender. */
static void dead_client_is_given_up(void)
{
	struct pollfd ready = {.events = POLLIN};
	struct ft_ep *ep;
	struct fid *fid;

	if (!ft_rank)
		ft_journal_enable();
	ep = ft_meet(
		ft_join(.wait = FI_WAIT_FD, .threading = FI_THREAD_DOMAIN));
	ft_barrier();
	while (ft_rank)
		ft_sleep_ms(100);
	ft_kill(1);
	fid = &ep->rx.fid->fid;
	FT_OK(fi_control(fid, FI_GETWAIT, &ready.fd));
	do
		FT_POST(fi_trywait(ep->fabric, &fid, 1));
	while (poll(&ready, 1, 600));
}

static const struct ft_case cases[] = {
	{FT_CASE(dead_client_is_given_up)},
	{FT_CASE(every_size), .variants = ft_cma_on_off},
	{"headers_only", every_size, .env = "FI_SMR_JOURNAL_HEADERS_ONLY=1",
	 .arg = true},
	{FT_CASE(every_call)},
	{FT_CASE(refusal_leaves_no_record)},
	{FT_CASE(survives_a_kill)},
	{FT_CASE(size_limit), .ranks = 1, .env = "FI_SMR_JOURNAL_LIMIT=300000"},
	{FT_CASE(file_size_limit), .ranks = 1},
	{FT_CASE(full_disk), .ranks = 1},
	{FT_CASE(unusable_directory), .ranks = 1},
	{FT_CASE(unwritable_directory), .ranks = 1},
	{FT_CASE(file_for_each_incarnation), .ranks = 1},
};

int main(int argc, char **argv)
{
	return ft_journal_main(argc, argv, cases, FT_COUNT(cases));
}
