/* SPDX-License-Identifier: BSD-2-Clause */
/* Remote peers that die, fall silent, were never invited or talk nonsense. */
#include <linux/if.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "harness/child.h"
#include "harness/harness.h"
#include "harness/observe.h"
#include "harness/sandbox.h"
#include "tcp.h"
#include "turns.h"

#define CAPS (FI_TAGGED | FI_RMA | FI_DIRECTED_RECV)
#define KEY 7

/* Where an address has its secret, and the carrier's address. */
#define SECRET_AT 8
#define CARRIER_AT 16

/* Everything that can wait for a peer fails, and a new send is refused. */
static void expect_loss(struct ft_ep *ep, fi_addr_t peer)
{
	char byte, *buf = ft_alloc(FT_LONG);
	ssize_t sent;

	ft_recv(ep, &byte, 1, peer, .tag = 9);
	sent = FT_RETRY(ft_try_send(ep, FT_OP(buf, FT_LONG, peer, .tag = 9)));
	if (!sent)
		ft_await_error(&ep->tx, buf, FI_ECONNRESET);
	else
		FT_CHECK(sent == -FI_ECONNRESET || sent == -FI_EHOSTUNREACH);
	ft_await_error(&ep->rx, &byte, FI_ECONNRESET);
	FT_RETURNS(fi_tinject(ep->fid, "", 1, peer, 9), -FI_EHOSTUNREACH);
	FT_EQ(ft_warnings("on another machine"), 1);
}

/* Returns when the first bytes of rank 1's huge message have come. */
static char *catch_in_mid_transfer(struct ft_ep *ep)
{
	char *buf = calloc(1, FT_HUGE);

	ft_recv(ep, buf, FT_HUGE, 1, .tag = 1);
	ft_tell(1, "", 1);
	while (!buf[0])
		ft_progress_in_turn();
	return buf;
}

static void send_huge(struct ft_ep *ep)
{
	char *buf = calloc(1, FT_HUGE);

	/* An unexpected payload would not go straight to the receive buffer. */
	ft_hear(0, buf, 1);
	buf[0] = 1;
	ft_send(ep, buf, FT_HUGE, 0, .tag = 1);
	for (;;)
		ft_progress_in_turn();
}

/* Rank 1 is killed while rank 0 receives from it. */
static struct ft_ep *lose_in_mid_transfer(void)
{
	struct ft_ep *ep;
	char *buf;

	ft_keep_warnings();
	ep = ft_meet(ft_join(.caps = CAPS));
	if (ft_rank == 1)
		send_huge(ep);
	if (ft_rank == 2)
		return ep;
	buf = catch_in_mid_transfer(ep);
	ft_kill(1);
	ft_await_error(&ep->rx, buf, FI_ECONNRESET);
	free(buf);
	return ep;
}

/* Rank 2 is on a third host, and learns of the death only by a timeout. */
static void killed_rank(void)
{
	struct ft_ep *ep = lose_in_mid_transfer();

	ft_await_exit(1);
	expect_loss(ep, 1);
	if (ft_rank)
		ft_recv_checked(ep, 0, FT_LONG, 2);
	else
		ft_send_checked(ep, 2, FT_LONG, 2);
}

/* With no piece under way, tcp has nothing to fail when the connection ends. */
static void killed_between_pieces(void)
{
	struct ft_ep *ep;
	char *buf = ft_alloc(FT_LONG);

	ft_keep_warnings();
	ep = ft_meet(ft_join(.caps = CAPS));
	if (ft_rank == 1) {
		ft_send_checked(ep, 0, 8, 2);
		ft_barrier();
		/* Only its header leaves, since this rank never polls again. */
		ft_send(ep, buf, FT_LONG, 0, .tag = 1);
		ft_barrier_idle();
		ft_await_exit(0);
	}
	ft_recv_checked(ep, 1, 8, 2);
	ft_recv(ep, buf, FT_LONG, 1, .tag = 1);
	ft_barrier();
	ft_barrier_idle();
	ft_expect_none(&ep->rx);
	ft_kill(1);
	ft_await_error(&ep->rx, buf, FI_ECONNRESET);
	expect_loss(ep, 1);
}

static void set_loopback(bool is_up)
{
	struct ifreq request = {.ifr_name = "lo", .ifr_flags = is_up * IFF_UP};
	int fd = socket(AF_INET, SOCK_DGRAM, 0);

	FT_OK(ioctl(fd, SIOCSIFFLAGS, &request));
	close(fd);
}

static char (*target_names)[FT_NAME_SIZE];

static void be_target(long host)
{
	struct ft_ep *ep;

	ft_enter_host((int) host);
	ep = ft_open(.caps = CAPS);
	memcpy(target_names[host], ep->name, FT_NAME_SIZE);
	FT_OK(raise(SIGSTOP));
	for (;;)
		ft_progress();
}

static void await_stop(pid_t pid)
{
	int status;

	FT_EQ(waitpid(pid, &status, WUNTRACED), pid);
	FT_CHECK(WIFSTOPPED(status));
	FT_OK(kill(pid, SIGCONT));
}

static void deliver(struct ft_ep *ep, fi_addr_t peer)
{
	char byte = 0;

	ft_send(ep, &byte, 1, peer, .flags = FI_DELIVERY_COMPLETE);
	ft_await(&ep->tx, &byte);
}

/* The hosts share a private network, which then goes down. */
static void cut_link(void)
{
	struct ft_ep *ep;
	pid_t pids[2];

	ft_isolate(0, CLONE_NEWNET);
	set_loopback(true);
	target_names = ft_share(sizeof(*target_names) * 2);
	for (int host = 0; host < 2; host++)
		await_stop(pids[host] = ft_spawn(be_target, host));
	ft_enter_host(0);
	ft_keep_warnings();
	ep = ft_open(.caps = CAPS);
	for (int host = 0; host < 2; host++)
		deliver(ep, ft_insert(ep, target_names[host]));
	set_loopback(false);
	expect_loss(ep, 1);
	deliver(ep, 0);
	ft_slay(pids[0]);
	ft_slay(pids[1]);
}

/* Rank 1 makes no call for longer than the timeout, from before contact. */
static void busy_rank(void)
{
	struct ft_ep *ep = ft_join(.caps = CAPS);

	if (ft_rank) {
		ft_sleep_ms(2600);
		ft_recv_checked(ep, 0, FT_LONG, 1);
	} else {
		ft_send_checked(ep, 1, FT_LONG, 1);
	}
}

/* A peer that closes is not dead, so a receive from it stays posted. */
static void closed_rank(void)
{
	struct ft_ep *ep = ft_meet(ft_join(.caps = CAPS));
	char byte, *buf = ft_alloc(FT_LONG);

	if (ft_rank) {
		ft_barrier_idle();
		ft_close(ep);
		return;
	}
	ft_recv(ep, &byte, 1, 1);
	ft_send(ep, buf, FT_LONG, 1, .flags = FI_MATCH_COMPLETE);
	ft_barrier();
	ft_await_error(&ep->tx, buf, FI_ECONNRESET);
	FT_RETURNS(fi_tinject(ep->fid, "", 1, 1, 0), -FI_EHOSTUNREACH);
	ft_expect_none(&ep->rx);
}

/* Rank 0 has a receive and a region that only an invited peer may use. */
static void be_victim(const char *complaint, size_t count)
{
	char *region = ft_payload(64, 1), *buf = ft_alloc(64);
	struct ft_ep *ep;

	ft_keep_warnings();
	ep = ft_join(.caps = CAPS);
	ft_register(ep, region, 64, FT_REMOTE, KEY);
	ft_recv(ep, buf, 64, FI_ADDR_UNSPEC, .ignore = ~2ULL);
	while (ft_warnings(complaint) < count)
		ft_progress();
	ft_barrier();
	ft_recv_checked(ep, 1, FT_LONG, 2);
	ft_expect_none(&ep->rx);
	ft_verify_blank(buf, 64);
	ft_verify(region, 64, 1);
}

/* It knows the port and the key of the region, but not the secret. */
static void stranger(void)
{
	char name[FT_NAME_SIZE], *buf = ft_alloc(64);
	size_t len = sizeof(name);
	struct ft_ep *ep;
	fi_addr_t guess;

	if (!ft_rank) {
		be_victim("is not addressed to this endpoint", 1);
		return;
	}
	ep = ft_join(.caps = CAPS);
	FT_OK(fi_av_lookup(ep->av, 0, name, &len));
	name[SECRET_AT] ^= 1;
	guess = ft_insert(ep, name);
	FT_EQ(FT_RETRY(fi_tinject(ep->fid, "mine", 4, guess, 0)),
	      -FI_EHOSTUNREACH);
	FT_RETURNS(fi_write(ep->fid, name, 64, NULL, guess, 0, KEY, name),
		   -FI_EHOSTUNREACH);
	FT_RETURNS(fi_read(ep->fid, buf, 64, NULL, guess, 0, KEY, buf),
		   -FI_EHOSTUNREACH);
	ft_verify_blank(buf, 64);
	ft_barrier();
	ft_send_checked(ep, 0, FT_LONG, 2);
}

/* Random bytes after the right secret, sent with the bare carrier. */
static void malformed(void)
{
	static const size_t lens[] = {0, 1, 63, 64, 65, 128, 4096, 65536};
	char name[FT_NAME_SIZE], *junk = ft_alloc(65536);
	size_t len = sizeof(name);
	struct ft_ep *ep, *bare;

	if (!ft_rank) {
		be_victim("dropped a packet", FT_COUNT(lens));
		return;
	}
	ep = ft_join(.caps = CAPS);
	bare = ft_open(.info = ft_find_tcp());
	FT_OK(fi_av_lookup(ep->av, 0, name, &len));
	ft_insert(bare, name + CARRIER_AT);
	for (size_t i = 0; i < FT_COUNT(lens); i++) {
		ft_fill(junk, 65536, i);
		memcpy(junk, name + SECRET_AT, sizeof(uint64_t));
		FT_POST(fi_send(bare->fid, junk, lens[i], NULL, 0, junk));
		ft_await(&bare->tx, junk);
	}
	ft_barrier();
	ft_send_checked(ep, 0, FT_LONG, 2);
}

#define IMPATIENT .env = "FI_SMR_NETWORK_TIMEOUT=1"

static const struct ft_case cases[] = {
	{FT_CASE(killed_rank), IMPATIENT, .ranks = 3, .hosts = 3},
	{FT_CASE(killed_between_pieces), IMPATIENT, .hosts = 2},
	{FT_CASE(cut_link), IMPATIENT, .ranks = 1},
	{FT_CASE(busy_rank), .hosts = 2, .env = "FI_SMR_NETWORK_TIMEOUT=2"},
	{FT_CASE(closed_rank), .hosts = 2},
	{FT_CASE(stranger), IMPATIENT, .hosts = 2},
	{FT_CASE(malformed), .hosts = 2},
};

FT_MAIN(cases)
