/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Running out of descriptors, address space and mappings: an error that names
 * the limit, no leak, and success once there is room again.
 */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "harness/harness.h"
#include "harness/observe.h"
#include "harness/sandbox.h"

#define FD_LIMIT 64
#define MAPPINGS_MAX 1100000

/* A resource that can be used up but for some steps of room. */
struct shortage {
	void (*begin)(size_t room);
	void (*end)(void);
	int err;
	const char *limit;
};

static int fillers[FD_LIMIT];
static size_t filler_count;
static rlim_t usual_limit;
static char *pages;
static size_t pages_len;

static void use_up_fds(size_t room)
{
	ft_limit(RLIMIT_NOFILE, FD_LIMIT);
	for (int fd; (fd = dup(STDOUT_FILENO)) >= 0;)
		fillers[filler_count++] = fd;
	while (room-- && filler_count)
		close(fillers[--filler_count]);
}

static void free_fds(void)
{
	while (filler_count)
		close(fillers[--filler_count]);
}

static void use_up_address_space(size_t room)
{
	/* Doubles, as a thread's stack alone may take 8 MiB. */
	rlim_t kib = ft_status_kib("VmSize:") + (64UL << room);

	usual_limit = ft_limit(RLIMIT_AS, kib * 1024);
}

static void free_address_space(void)
{
	ft_limit(RLIMIT_AS, usual_limit);
}

/* Neighbours with different protection count as separate mappings. */
static void use_up_mappings(size_t room)
{
	size_t count = ft_read_number("/proc/sys/vm/max_map_count", "");
	size_t page = getpagesize(), at = page;

	if (count > MAPPINGS_MAX)
		ft_skip("vm.max_map_count is too high to reach");
	pages_len = (count + 2) * page;
	pages = mmap(NULL, pages_len, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS,
		     -1, 0);
	FT_CHECK(pages != MAP_FAILED);
	while (!mprotect(pages + at, page, PROT_READ))
		at += 2 * page;
	for (at = page; room--; at += 2 * page)
		FT_OK(mprotect(pages + at, page, PROT_NONE));
}

static void free_mappings(void)
{
	FT_OK(munmap(pages, pages_len));
}

static void limit_file_size(size_t room)
{
	usual_limit = ft_limit(RLIMIT_FSIZE, (rlim_t) 65536 << room);
}

static void free_file_size(void)
{
	ft_limit(RLIMIT_FSIZE, usual_limit);
}

enum resource {
	FDS,
	ADDRESS_SPACE,
	MAPPINGS,
	FILE_SIZE,
};

static const struct shortage shortages[] = {
	[FDS] = {use_up_fds, free_fds, FI_EMFILE, "RLIMIT_NOFILE"},
	[ADDRESS_SPACE] = {use_up_address_space, free_address_space, FI_ENOMEM,
			   "RLIMIT_AS"},
	[MAPPINGS] = {use_up_mappings, free_mappings, FI_ENOMEM,
		      "vm.max_map_count"},
	[FILE_SIZE] = {limit_file_size, free_file_size, EFBIG, "RLIMIT_FSIZE"},
};

static const struct shortage *prepare(void)
{
	if (FT_SANITIZED && (ft_arg == ADDRESS_SPACE || ft_arg == MAPPINGS))
		ft_skip("a sanitizer cannot run short of mappings");
	ft_drop_root();
	ft_keep_warnings();
	return &shortages[ft_arg];
}

static void expect_error(const struct shortage *shortage, ssize_t ret)
{
	FT_RETURNS(ret, -shortage->err);
	FT_CHECK(ft_warnings(shortage->limit) > 0);
}

/* Each try has more room, and so fails at a later step. */
static void at_enable(void)
{
	const struct shortage *shortage = prepare();
	size_t fds = ft_open_fds(), room = 0;

	for (int ret = -1; ret; room++) {
		struct ft_ep *ep = ft_open(.disabled = true);

		ft_forget_warnings();
		shortage->begin(room);
		ret = fi_enable(ep->fid);
		shortage->end();
		if (ret) {
			expect_error(shortage, ret);
			FT_OK(fi_enable(ep->fid));
		}
		ft_close(ep);
		FT_EQ(ft_open_fds(), fds);
	}
	FT_CHECK(room > 1);
}

/* Gives what the first send from rank 0 returned; a second one must work. */
static ssize_t try_contact(const struct shortage *shortage, bool is_short,
			   size_t room)
{
	struct ft_ep *ep = ft_join(0);
	ssize_t ret = 0;

	ft_forget_warnings();
	if (is_short)
		shortage->begin(room);
	ft_barrier_idle();
	if (!ft_rank) {
		ret = FT_RETRY(fi_tinject(ep->fid, NULL, 0, 1, 1));
		ft_tell(1, &ret, sizeof(ret));
	} else {
		ft_hear(0, &ret, sizeof(ret));
	}
	if (is_short)
		shortage->end();
	if (ret && (is_short || !ft_rank))
		expect_error(shortage, ret);
	ft_barrier_idle();
	if (!ft_rank)
		ft_send_checked(ep, 1, FT_LONG, 2);
	else
		ft_recv_checked(ep, 0, FT_LONG, 2);
	if (ft_rank && !ret)
		ft_recv_checked(ep, 0, 0, 1);
	ft_barrier();
	ft_close(ep);
	return ret;
}

static void at_contact(int short_rank)
{
	const struct shortage *shortage = prepare();
	size_t fds = ft_open_fds(), room = 0;

	while (try_contact(shortage, ft_rank == short_rank, room))
		room++;
	FT_CHECK(room > 0);
	FT_EQ(ft_open_fds(), fds);
}

static void at_caller(void)
{
	at_contact(0);
}

static void at_callee(void)
{
	at_contact(1);
}

/* Without memory for more unexpected messages, they wait with their sender. */
static void at_flood(void)
{
	const struct shortage *shortage = prepare();
	struct ft_ep *ep = ft_meet(ft_join(0));
	const uint64_t count = 2000;

	if (ft_rank) {
		ft_barrier_idle();
		for (uint64_t tag = 0; tag < count; tag++)
			ft_send_checked(ep, 0, 4096, tag);
		return;
	}
	shortage->begin(4);
	ft_barrier_idle();
	while (!ft_warnings(shortage->limit))
		ft_progress();
	shortage->end();
	for (uint64_t tag = 0; tag < count; tag++)
		ft_recv_checked(ep, 1, 4096, tag);
}

/* Sends descriptors that nobody receives, until the kernel takes no more. */
static void fill_with_fds(int socket_fd)
{
	const int fds[16] = {0};
	union {
		struct cmsghdr header;
		char space[CMSG_SPACE(sizeof(fds))];
	} control = {.header = {.cmsg_len = CMSG_LEN(sizeof(fds)),
				.cmsg_level = SOL_SOCKET,
				.cmsg_type = SCM_RIGHTS}};
	struct msghdr message = {.msg_control = &control,
				 .msg_controllen = sizeof(control)};

	memcpy(CMSG_DATA(&control.header), fds, sizeof(fds));
	while (sendmsg(socket_fd, &message, MSG_DONTWAIT) >= 0)
		;
	if (errno != ETOOMANYREFS)
		ft_skip("the kernel does not cap descriptors in flight");
}

/* That cap is the sender's RLIMIT_NOFILE, over all of the user's processes. */
static void fds_in_flight(void)
{
	bool is_short = ft_rank == ft_arg;
	struct ft_ep *ep;
	int pair[2];

	ft_drop_root();
	ft_keep_warnings();
	ep = ft_join(0);
	FT_OK(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, pair));
	if (is_short) {
		ft_limit(RLIMIT_NOFILE, FD_LIMIT);
		fill_with_fds(pair[0]);
	}
	ft_barrier_idle();
	for (int i = 0; !ft_rank && i < 20; i++) {
		FT_RETURNS(fi_tinject(ep->fid, NULL, 0, 1, 0), -FI_EAGAIN);
		ft_progress();
	}
	while (is_short && !ft_warnings("RLIMIT_NOFILE"))
		ft_progress();
	ft_barrier();
	close(pair[0]);
	close(pair[1]);
	ft_meet(ep);
	FT_EQ(ft_warnings(""), is_short);
}

static void open_and_close(void)
{
	struct ft_ep *server;
	size_t fds;

	ft_drop_root();
	ft_limit(RLIMIT_NOFILE, FD_LIMIT);
	server = ft_open(0);
	ft_insert(server, server->name);
	fds = ft_open_fds();
	for (int i = 0; i < ft_arg; i++) {
		struct ft_ep *ep = ft_open(.sibling = server,
					   .info = fi_dupinfo(server->info));

		/* Contact takes a turn of the scheduler, so only some make it.
		 */
		if (i % 50 == 0) {
			ft_send_checked(ep, 0, 8, i);
			ft_recv_checked(server, FI_ADDR_UNSPEC, 8, i);
		}
		ft_close(ep);
	}
	FT_EQ(ft_open_fds(), fds);
}

static const struct ft_case cases[] = {
	{"fds_at_enable", at_enable, .ranks = 1, .arg = FDS},
	{"fds_at_caller", at_caller, .arg = FDS},
	{"fds_at_callee", at_callee, .arg = FDS},
	{"fds_in_flight_at_caller", fds_in_flight, .arg = 0},
	{"fds_in_flight_at_callee", fds_in_flight, .arg = 1},
	{"memory_at_enable", at_enable, .ranks = 1, .arg = ADDRESS_SPACE},
	{"memory_at_caller", at_caller, .arg = ADDRESS_SPACE},
	{"memory_at_callee", at_callee, .arg = ADDRESS_SPACE},
	{"memory_in_a_flood", at_flood, .arg = ADDRESS_SPACE},
	{"mappings_at_enable", at_enable, .ranks = 1, .arg = MAPPINGS},
	{"mappings_at_caller", at_caller, .arg = MAPPINGS},
	{"mappings_at_callee", at_callee, .arg = MAPPINGS},
	{"file_size_at_enable", at_enable, .ranks = 1, .arg = FILE_SIZE},
	{"file_size_at_callee", at_callee, .arg = FILE_SIZE},
	{FT_CASE(open_and_close), .ranks = 1, .timeout_s = 120, .arg = 10000},
};

FT_MAIN(cases)
