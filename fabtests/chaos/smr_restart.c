/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Processes that come and go: under one name, by the thousand, and leaving
 * nothing behind. FT_CLIENTS says how many a server meets.
 */
#include <dirent.h>
#include <malloc.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/inotify.h>
#include <sys/wait.h>
#include <unistd.h>

#include "harness/child.h"
#include "harness/harness.h"
#include "harness/observe.h"
#include "harness/sandbox.h"

#define CAPS (FI_MSG | FI_TAGGED | FI_DIRECTED_RECV)
#define WARM_UP_CLIENTS 40
#define HEAP_SLACK (512 * 1024)
#define REGION_SLACK (1024 * 1024) /* the pools, which traffic touches */
#define MAPPING_SLACK 12

enum tag {
	HELLO = 1,
	REPLY,
	PAYLOAD,
	UNREAD,
};

enum ending {
	CLOSES,
	EXITS,
	TERMINATED,
	KILLED,
	ENDINGS
};

struct hello {
	char name[FT_NAME_SIZE];
	long number;
};

static const int signals[ENDINGS] = {[TERMINATED] = SIGTERM, SIGKILL};

static struct ft_ep *open_named(const char *label)
{
	char name[FT_NAME_SIZE];

	ft_name(name, label);
	return ft_open(.caps = CAPS, .name = name, .wait = FI_WAIT_UNSPEC);
}

static fi_addr_t insert_named(struct ft_ep *ep, const char *label)
{
	char name[FT_NAME_SIZE];

	ft_name(name, label);
	return ft_insert(ep, name);
}

static void end(struct ft_ep *ep, enum ending ending)
{
	if (ending == CLOSES)
		ft_close(ep);
	/* Some libraries that libfabric links catch it as they load. */
	signal(SIGTERM, SIG_DFL);
	if (signals[ending])
		raise(signals[ending]);
	_exit(0);
}

/* Sleeps rather than polls, which matters on busy cores. */
static struct ft_done next(struct ft_cq *cq)
{
	struct fi_cq_tagged_entry entry;

	if (FT_AT(fi_cq_sread(cq->fid, &entry, 1, NULL, -1)) != 1)
		return ft_next(cq);
	return (struct ft_done){entry.op_context, .len = entry.len,
				.tag = entry.tag};
}

static fi_addr_t say_hello(struct ft_ep *ep, long number)
{
	struct hello hello = {.number = number};
	fi_addr_t server = insert_named(ep, "server");

	memcpy(hello.name, ep->name, FT_NAME_SIZE);
	FT_POST(fi_tinject(ep->fid, &hello, sizeof(hello), server, HELLO));
	return server;
}

static struct hello hear_hello(struct ft_ep *ep)
{
	struct hello hello;

	ft_recv(ep, &hello, sizeof(hello), FI_ADDR_UNSPEC, .tag = HELLO);
	FT_OK(-next(&ep->rx).err);
	return hello;
}

static void hold_name(long unused)
{
	say_hello(open_named("client"), 0);
	for (;;)
		pause();
}

static void take_reply(long number)
{
	struct ft_ep *ep = open_named("client");
	long reply = -1;

	ft_recv(ep, &reply, sizeof(reply), FI_ADDR_UNSPEC,
		.ignore = UINT64_MAX);
	say_hello(ep, number);
	FT_EQ(next(&ep->rx).tag, REPLY);
	FT_EQ(reply, number);
	ft_hear_idle(0, NULL, 0);
	end(ep, number % ENDINGS);
}

static void serve_successor(struct ft_ep *ep, fi_addr_t *client, long number)
{
	pid_t pid = ft_spawn(take_reply, number);

	FT_EQ(hear_hello(ep).number, number);
	if (ft_arg) {
		FT_OK(fi_av_remove(ep->av, client, 1, 0));
		*client = insert_named(ep, "client");
	}
	FT_POST(fi_tinject(ep->fid, &number, sizeof(number), *client, REPLY));
	FT_POST(fi_tinject(ep->fid, &number, sizeof(number), *client, UNREAD));
	ft_tell(0, NULL, 0);
	ft_reap(pid, signals[number % ENDINGS]);
}

/* Each gets its own reply, and not what its predecessor left unread. */
static void successive_clients(void)
{
	struct ft_ep *ep = open_named("server");
	fi_addr_t client = insert_named(ep, "client");

	for (long i = 0; i < ft_setting("FT_CLIENTS", 400) / 10; i++)
		serve_successor(ep, &client, i);
}

static void restart_after_kill(void)
{
	struct ft_ep *ep = open_named("server");
	struct ft_ep *rival = ft_open(.disabled = true);
	fi_addr_t client = insert_named(ep, "client");
	pid_t pid = ft_spawn(hold_name, 0);
	struct hello hello = hear_hello(ep);

	FT_RETURNS(fi_setname(&rival->fid->fid, hello.name, FT_NAME_SIZE),
		   -FI_EADDRINUSE);
	FT_POST(fi_tinject(ep->fid, "", 1, client, UNREAD));
	ft_slay(pid);
	FT_RETURNS(FT_RETRY(fi_tinject(ep->fid, "", 1, client, UNREAD)),
		   -FI_EHOSTUNREACH);
	serve_successor(ep, &client, 1);
}

struct holdings {
	long heap, region;
	int mappings, descriptors;
};

/* The process has a proof of life of its own, and maps one for each peer. */
static struct holdings take_stock(struct ft_ep *ep)
{
	struct holdings held = {0};

	while (ft_count_mappings("smr-life") > 1) {
		ft_progress();
		ft_sleep_ms(1);
	}
	held.heap = (long) (mallinfo2().uordblks + mallinfo2().hblkhd);
	held.region = ft_memfd_kib() * 1024;
	held.mappings = ft_count_mappings("memfd:");
	held.descriptors = (int) ft_open_fds();
	return held;
}

static bool quits_early(long number)
{
	return number % 3 == 0;
}

static void visit_once(long number)
{
	struct ft_ep *ep = ft_open(.caps = CAPS, .wait = FI_WAIT_UNSPEC);
	fi_addr_t server = say_hello(ep, number);
	size_t len = ft_sizes[FT_SIZES - 1 - number % 5];

	ft_send(ep, ft_payload(len, number), len, server, .tag = PAYLOAD);
	if (!quits_early(number))
		FT_OK(-next(&ep->tx).err);
	end(ep, number % ENDINGS);
}

/* Does not wait for a payload that may never come: that would cost a tick. */
static void serve_visitor(struct ft_ep *ep, char *buf, long number)
{
	pid_t pid = ft_spawn(visit_once, number);
	struct hello hello = hear_hello(ep);
	fi_addr_t client = ft_insert(ep, hello.name);
	struct ft_done done;

	if (quits_early(number)) {
		ft_reap(pid, signals[number % ENDINGS]);
		FT_RETURNS(FT_RETRY(fi_tinject(ep->fid, "", 1, client, REPLY)),
			   -FI_EHOSTUNREACH);
	}
	ft_recv(ep, buf, FT_LONG, client, .tag = PAYLOAD);
	if (quits_early(number))
		FT_OK(fi_cancel(&ep->fid->fid, buf));
	done = next(&ep->rx);
	if (done.err)
		FT_CHECK(quits_early(number));
	else
		ft_verify(buf, done.len, number);
	FT_OK(fi_av_remove(ep->av, &client, 1, 0));
	if (!quits_early(number))
		ft_reap(pid, signals[number % ENDINGS]);
}

static void server_levels_off(void)
{
	long clients = ft_setting("FT_CLIENTS", 400), number = 0;
	struct ft_ep *ep = open_named("server");
	char *buf = ft_alloc(FT_LONG);
	struct holdings early, late;

	while (number < WARM_UP_CLIENTS)
		serve_visitor(ep, buf, number++);
	early = take_stock(ep);
	while (number < clients)
		serve_visitor(ep, buf, number++);
	late = take_stock(ep);
	printf("  after %d and %ld clients: heap %ld, %ld; region %ld, %ld; "
	       "mappings %d, %d; descriptors %d, %d\n",
	       WARM_UP_CLIENTS, clients, early.heap, late.heap, early.region,
	       late.region, early.mappings, late.mappings, early.descriptors,
	       late.descriptors);
	FT_CHECK(late.heap <= early.heap + HEAP_SLACK);
	FT_CHECK(late.region <= early.region + REGION_SLACK);
	FT_CHECK(late.mappings <= early.mappings + MAPPING_SLACK);
	FT_EQ(late.descriptors, early.descriptors);
}

static int watcher;

static int watch_shared_memory(void)
{
	char path[32], target[128];
	int count = 0;

	for (int fd = 0; fd < 256; fd++) {
		memset(target, 0, sizeof(target));
		snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
		if (readlink(path, target, sizeof(target) - 1) < 0 ||
		    !strstr(target, "memfd:smr-"))
			continue;
		FT_CHECK(inotify_add_watch(watcher, path, IN_DELETE_SELF) >= 0);
		count++;
	}
	return count;
}

static void talk_then_end(long number)
{
	struct ft_ep *ep = open_named(number % 2 ? "client" : "server");
	int *files = ft_scratch();
	fi_addr_t peer;

	files[number % 2] = watch_shared_memory();
	ft_tell(!(number % 2), NULL, 0);
	ft_hear_idle(!(number % 2), NULL, 0);
	peer = insert_named(ep, number % 2 ? "server" : "client");
	ft_send(ep, ft_alloc(FT_LONG), FT_LONG, peer);
	ft_flush(ep, peer);
	ft_await_flush(ep);
	ft_barrier();
	end(ep, number / 2);
}

static int count_files(const char *path)
{
	DIR *dir = opendir(path);
	int count = 0;

	FT_CHECK(dir);
	for (const struct dirent *file; (file = readdir(dir));)
		count += file->d_name[0] != '.';
	closedir(dir);
	return count;
}

static bool has_socket(const char *label)
{
	FILE *sockets = fopen("/proc/net/unix", "re");
	char name[FT_NAME_SIZE], line[512];
	bool found = false;

	FT_CHECK(sockets);
	ft_name(name, label);
	while (fgets(line, sizeof(line), sockets))
		found |= strstr(line, name) != NULL;
	fclose(sockets);
	return found;
}

/* The kernel drops a watch when the last reference to its file has gone. */
static void await_files_gone(int files)
{
	struct inotify_event event;

	FT_CHECK(files > 0);
	while (files) {
		FT_EQ(read(watcher, &event, sizeof(event)), sizeof(event));
		files -= !!(event.mask & IN_IGNORED);
	}
}

static void nothing_remains(void)
{
	const char *dir = ft_shared_dir();
	int *files = ft_scratch();

	if (ft_arg)
		setenv("FI_SMR_DIR", dir, 1);
	watcher = inotify_init1(IN_CLOEXEC);
	FT_CHECK(watcher >= 0);
	for (enum ending ending = CLOSES; ending < ENDINGS; ending++) {
		ft_reap(ft_spawn(talk_then_end, 2 * ending + ft_rank),
			signals[ending]);
		await_files_gone(files[ft_rank]);
		ft_barrier_idle();
		FT_CHECK(!has_socket("server") && !has_socket("client"));
		FT_CHECK(!ft_arg || !count_files(dir) == (ending == CLOSES));
		ft_barrier_idle();
	}
	if (ft_arg && !ft_rank)
		ft_close(ft_open(0));
	ft_remove_shared_dir();
}

static struct ft_ep *open_for_rma(const char *label)
{
	char name[FT_NAME_SIZE];

	ft_name(name, label);
	return ft_open(.caps = CAPS | FI_RMA, .name = name);
}

/* The first incarnation's write is queued, and the second's could go direct. */
static void write_window(long len)
{
	struct ft_ep *ep = open_for_rma("client");
	void *buf = ft_payload(len, len);

	ft_write(ep, buf, len, insert_named(ep, "server"), .key = 1);
	if (len == FT_LONG) {
		raise(SIGSTOP);
		ft_await(&ep->tx, buf);
		ft_flush(ep, 0);
	}
	_exit(0);
}

static void last_write_wins(void)
{
	struct ft_ep *ep = open_for_rma("server");
	static char window[FT_LONG];
	pid_t successor;

	ft_register(ep, window, sizeof(window), FT_REMOTE, 1);
	ft_reap(ft_spawn(write_window, 64), 0);
	successor = ft_spawn(write_window, FT_LONG);
	FT_EQ(waitpid(successor, NULL, WUNTRACED), successor);
	kill(successor, SIGCONT);
	ft_await_flush(ep);
	ft_reap(successor, 0);
	ft_verify(window, sizeof(window), FT_LONG);
}

static const struct ft_case cases[] = {
	{FT_CASE(restart_after_kill), .ranks = 1},
	{FT_CASE(last_write_wins), .ranks = 1},
	{"successive_clients/kept", successive_clients, .ranks = 1},
	{"successive_clients/removed", successive_clients, .ranks = 1,
	 .arg = 1},
	{FT_CASE(server_levels_off), .ranks = 1, .timeout_s = 120},
	{"nothing_remains/abstract", nothing_remains, .arg = 0},
	{"nothing_remains/directory", nothing_remains, .arg = 1},
};

FT_MAIN(cases)
