/* SPDX-License-Identifier: BSD-2-Clause */
/* What keeps users apart. Most cases need root, to become two of them. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "harness/harness.h"
#include "harness/observe.h"
#include "harness/sandbox.h"

static void become_two_users(void)
{
	ft_become(ft_rank ? FT_OTHER_USER : FT_USER);
}

static void expect_refusal(void)
{
	struct ft_ep *ep;

	ft_keep_warnings();
	ep = ft_join(0);
	ft_recv(ep, ep, 0, FI_ADDR_UNSPEC, .ignore = ~0ULL);
	FT_RETURNS(FT_RETRY(fi_tinject(ep->fid, NULL, 0, !ft_rank, 0)),
		   -FI_EACCES);
	FT_EQ(ft_warnings("as one user"), 1);
	ft_barrier();
	ft_expect_none(&ep->rx);
}

static void strangers(void)
{
	become_two_users();
	expect_refusal();
}

static void root_is_a_stranger(void)
{
	if (ft_rank)
		ft_become(FT_USER);
	ft_barrier_idle();
	expect_refusal();
}

/* Each has this uid in a namespace of its own, and sees the other unmapped. */
static void strangers_with_one_uid(void)
{
	become_two_users();
	ft_isolate((uid_t) ft_arg, 0);
	expect_refusal();
}

/* Where every uid is mapped, the overflow uid is a user like any other. */
static void nobody_is_a_user(void)
{
	ft_become(FT_NOBODY);
	ft_meet(ft_join(0));
}

/* Both take one name, which then leads each to its own endpoint. */
static void use_one_name(void)
{
	char name[FT_NAME_SIZE];
	struct ft_ep *ep, *client;

	ft_name(name, "job");
	ep = ft_open(.name = name);
	client = ft_open(0);
	ft_barrier();
	ft_send_checked(client, ft_insert(client, name), FT_LONG, ft_rank);
	ft_recv_checked(ep, FI_ADDR_UNSPEC, FT_LONG, ft_rank);
	ft_barrier();
	ft_close_all();
}

static void same_name(void)
{
	become_two_users();
	if (ft_arg)
		ft_isolate(0, 0);
	use_one_name();
}

/* Rank 2, of the other user, was killed and has left its files. */
static void same_name_in_directory(void)
{
	char name[FT_NAME_SIZE];

	become_two_users();
	setenv("FI_SMR_DIR", ft_shared_dir(), 1);
	ft_name(name, "job");
	if (ft_rank == 2)
		ft_open(.name = name);
	ft_barrier_idle();
	if (ft_rank == 2)
		pause();
	if (ft_rank == 1)
		ft_kill(2);
	ft_await_exit(2);
	/* Rank 0 goes first, while those files are still there. */
	if (!ft_rank)
		ft_close(ft_open(.name = name));
	ft_barrier_idle();
	use_one_name();
	ft_remove_shared_dir();
}

struct place {
	struct sockaddr_un address;
	socklen_t len;
};

/* Where this rank's one endpoint listens. */
static struct place find_listener(void)
{
	struct place place = {.len = sizeof(place.address)};
	socklen_t len = sizeof(int);

	for (int fd = STDERR_FILENO + 1, listens = 0; fd < 256; fd++) {
		if (getsockopt(fd, SOL_SOCKET, SO_ACCEPTCONN, &listens, &len) ||
		    !listens)
			continue;
		FT_OK(getsockname(fd, (void *) &place.address, &place.len));
		return place;
	}
	FT_FAIL("no listening socket");
}

/* The other end must hang up without a byte, and so without a descriptor. */
static void expect_silence(int fd)
{
	char byte;

	FT_CHECK(fd >= 0);
	FT_EQ(recv(fd, &byte, 1, 0), 0);
	close(fd);
}

/* A caller that is not smr, and so does not check for itself. */
static void caller_gets_nothing(void)
{
	struct place place;
	int fd;

	become_two_users();
	if (!ft_rank) {
		ft_open(0);
		place = find_listener();
		ft_tell(1, &place, sizeof(place));
		return;
	}
	ft_hear(0, &place, sizeof(place));
	fd = socket(AF_UNIX, SOCK_SEQPACKET, 0);
	FT_OK(connect(fd, (void *) &place.address, place.len));
	expect_silence(fd);
}

/* The other user listens where our endpoint was. */
static void impostor_gets_nothing(void)
{
	char name[FT_NAME_SIZE];
	struct place place;
	struct ft_ep *ep;
	int fd;

	become_two_users();
	if (ft_rank) {
		ft_hear(0, &place, sizeof(place));
		fd = socket(AF_UNIX, SOCK_SEQPACKET, 0);
		FT_OK(bind(fd, (void *) &place.address, place.len));
		FT_OK(listen(fd, 1));
		ft_barrier();
		expect_silence(accept(fd, NULL, NULL));
		return;
	}
	ft_name(name, "server");
	ep = ft_open(.name = name);
	place = find_listener();
	ft_close(ep);
	ft_tell(1, &place, sizeof(place));
	ft_barrier();
	ep = ft_open(0);
	ft_insert(ep, name);
	FT_RETURNS(FT_RETRY(fi_tinject(ep->fid, NULL, 0, 0, 0)), -FI_EACCES);
	ep = ft_open(.disabled = true);
	FT_RETURNS(fi_setname(&ep->fid->fid, name, sizeof(name)),
		   -FI_EADDRINUSE);
}

static const struct ft_case cases[] = {
	{FT_CASE(strangers)},
	{FT_CASE(root_is_a_stranger)},
	{"both_root_inside", strangers_with_one_uid, .arg = 0},
	{"both_overflow_inside", strangers_with_one_uid, .arg = FT_NOBODY},
	{"both_unmapped", strangers_with_one_uid, .arg = FT_UNMAPPED},
	{FT_CASE(nobody_is_a_user)},
	{FT_CASE(same_name)},
	{"same_name_as_inner_root", same_name, .arg = true},
	{FT_CASE(same_name_in_directory), .ranks = 3},
	{FT_CASE(caller_gets_nothing)},
	{FT_CASE(impostor_gets_nothing)},
};

FT_MAIN(cases)
