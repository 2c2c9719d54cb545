/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A victim, forked by rank 0, goes through an endpoint's whole life with rank
 * 1, or through a story by itself, while one of its allocations or system calls
 * fails: each in turn. A call may return an error, but must work when repeated.
 * No operation may fail once accepted, no sleeper may miss its wake-up, and
 * nothing may leak.
 */
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "failing/persist.h"
#include "failing/stories.h"
#include "faults/faults.h"
#include "harness/child.h"
#include "harness/harness.h"
#include "harness/observe.h"
#include "harness/sandbox.h"

#define CAPS \
	(FI_MSG | FI_TAGGED | FI_RMA | FI_ATOMIC | FI_DIRECTED_RECV | FI_FENCE)
#define KEY 1
#define COUNTERS 32
#define BURST 150 /* more completions than a queue starts with room for */

enum {
	VICTIM_CALLS = 1,
	JAMS = 2
};

static const size_t sizes[] = {8, 2000, 20000, FT_LONG};

static struct {
	uint64_t counters[COUNTERS];
	char bytes[FT_LONG];
} window;

static struct round {
	const char *call;
	unsigned passage;
} this_round;

static void (*story)(void (*arm)(void));

static struct ft_ep *open_persistently(void)
{
	struct ft_ep *ep = persist_open_domain((struct ft_options){
		.caps = CAPS,
		.progress = ft_arg & VICTIM_CALLS ? FI_PROGRESS_MANUAL :
						    FI_PROGRESS_AUTO});
	size_t len = FT_NAME_SIZE;

	PERSIST(fi_cntr_open(ep->domain, &(struct fi_cntr_attr){0},
			     &ep->cntr[FT_WRITES], NULL));
	PERSIST(fi_endpoint(ep->domain, ep->info, &ep->fid, NULL));
	PERSIST(fi_ep_bind(ep->fid, &ep->av->fid, 0));
	PERSIST(fi_ep_bind(ep->fid, &ep->cntr[FT_WRITES]->fid, FI_WRITE));
	persist_open_queue(ep, FI_TRANSMIT);
	persist_open_queue(ep, FI_RECV);
	PERSIST(fi_enable(ep->fid));
	FT_OK(fi_getname(&ep->fid->fid, ep->name, &len));
	ft_drive(ep, true);
	return ep;
}

static void await_successes(struct ft_cq *cq, int count)
{
	struct fi_cq_tagged_entry entry;
	ssize_t ret;

	while (count) {
		ret = FT_AT(fi_cq_sread(cq->fid, &entry, 1, NULL, -1));
		if (ret == -FI_EAVAIL)
			ft_drain(cq, 1);
		if (ret < 0)
			persist_tolerate(ret, "fi_cq_sread");
		else
			count--;
	}
}

/* The second of each pair is received first, so the first is unexpected. */
static void send_messages(struct ft_ep *ep, fi_addr_t peer)
{
	for (size_t i = 0; i < FT_COUNT(sizes); i++) {
		char *buf = ft_payload(sizes[i], i);

		for (uint64_t tag = 0; tag < 2; tag++)
			PERSIST(ft_try_send(
				ep, FT_OP(buf, sizes[i], peer, .tag = tag,
					  .flags = FI_DELIVERY_COMPLETE |
						   (tag ? FI_FENCE : 0))));
		await_successes(&ep->tx, 2);
		ft_free(buf);
	}
	for (int i = 0; i < BURST; i++)
		PERSIST(ft_try_send(ep,
				    FT_OP(NULL, 0, peer, .untagged = true)));
	await_successes(&ep->tx, BURST);
}

static void receive_messages(struct ft_ep *ep)
{
	for (size_t i = 0; i < 2 * FT_COUNT(sizes); i++) {
		size_t len = sizes[i / 2];
		char *buf = ft_alloc(len);

		PERSIST(ft_try_recv(
			ep, FT_OP(buf, len, FI_ADDR_UNSPEC, .tag = !(i % 2))));
		await_successes(&ep->rx, 1);
		ft_verify(buf, len, i / 2);
		ft_free(buf);
	}
	for (int i = 0; i < BURST; i++)
		PERSIST(ft_try_recv(
			ep, FT_OP(NULL, 0, FI_ADDR_UNSPEC, .untagged = true)));
	await_successes(&ep->rx, BURST);
}

static void access_window(struct ft_ep *ep, fi_addr_t peer)
{
	uint64_t ones[COUNTERS], found[COUNTERS];

	for (size_t i = 0; i < FT_COUNT(sizes); i++) {
		struct ft_op op = {ft_payload(sizes[i], i), sizes[i], peer,
				   .addr = sizeof(window.counters), .key = KEY};

		PERSIST(ft_try_write(ep, &op));
		await_successes(&ep->tx, 1);
		ft_blank(op.buf, op.len);
		PERSIST(ft_try_read(ep, &op));
		await_successes(&ep->tx, 1);
		ft_verify(op.buf, op.len, i);
		ft_free(op.buf);
	}
	for (int i = 0; i < COUNTERS; i++)
		ones[i] = 1;
	for (int sum = 0; sum < 2; sum++) {
		PERSIST(fi_fetch_atomic(ep->fid, ones, COUNTERS, NULL, found,
					NULL, peer, 0, KEY, FI_UINT64, FI_SUM,
					NULL));
		await_successes(&ep->tx, 1);
		FT_EQ(found[COUNTERS - 1], sum);
	}
}

static void converse(struct ft_ep *ep, bool speaks_first)
{
	char name[FT_NAME_SIZE];
	struct fid_mr *mr;
	fi_addr_t peer;

	memset(window.counters, 0, sizeof(window.counters));
	PERSIST(fi_mr_reg(ep->domain, &window, sizeof(window), FT_REMOTE, 0,
			  KEY, 0, &mr, NULL));
	ft_tell(!ft_rank, ep->name, FT_NAME_SIZE);
	ft_hear_idle(!ft_rank, name, FT_NAME_SIZE);
	peer = persist_insert(ep->av, name);
	for (int turn = 0; turn < 2; turn++) {
		if (turn == speaks_first) {
			receive_messages(ep);
		} else {
			access_window(ep, peer);
			send_messages(ep, peer);
		}
	}
	ft_barrier();
	FT_OK(fi_close(&mr->fid));
	FT_OK(fi_av_remove(ep->av, &peer, 1, 0));
}

static void do_nothing(long unused)
{
}

static void story_endpoint(void (*arm)(void))
{
	struct ft_ep *ep;

	arm();
	ep = open_persistently();
	converse(ep, ft_arg & VICTIM_CALLS);
	if (ft_arg & VICTIM_CALLS)
		ft_reap(ft_spawn(do_nothing, 0), 0);
	ft_close(ep);
}

static void arm_this_round(void)
{
	faults_arm(ft_arg & JAMS ? "jam" : "fail", this_round.call,
		   this_round.passage);
}

static void be_victim(long unused)
{
	int descriptors = (int) ft_open_fds(), census = story == story_heap;

	/* Settings are read once, so a failure there is for good. */
	ft_close(ft_open(.disabled = true));
	story(arm_this_round);
	FT_CHECK(!persist_errors || faults_find()->has_struck());
	/* The heap's census stays for as long as the process. */
	FT_EQ((int) ft_open_fds(), descriptors + census);
	FT_EQ(ft_count_mappings("memfd:smr-"), census);
	FT_EQ(ft_count_mappings(".smrj"), 0);
	if (story == story_journal)
		FT_EQ(ft_empty_dir(getenv("FI_SMR_JOURNAL_DIR")),
		      STORY_JOURNALS);
	*(bool *) ft_scratch() = faults_find()->has_struck();
	/* Lets LeakSanitizer look. */
	exit(0);
}

/* These come with every sleep, and a lost wake-up costs a tick. */
static unsigned passages_of(const char *call)
{
	if (!strcmp(call, "sendto") || !strcmp(call, "epoll_wait"))
		return 3;
	return strcmp(call, "syscall") ? UINT_MAX : 12;
}

static unsigned fail_in_turn(const char *call)
{
	unsigned most = passages_of(call);

	for (this_round = (struct round){call, 1}; this_round.passage <= most;
	     this_round.passage++) {
		ft_note("%s number %u", call, this_round.passage);
		if (ft_ranks > 1)
			ft_tell(1, &this_round, sizeof(this_round));
		ft_reap(ft_spawn(be_victim, 0), 0);
		if (!*(bool *) ft_scratch())
			break;
	}
	return this_round.passage - 1;
}

static void send_victims(void)
{
	const struct faults *faults = faults_find();
	unsigned failures = 0;

	for (const char *const *at = faults->calls; at < faults->calls_end;
	     at++)
		failures += fail_in_turn(*at);
	if (ft_ranks > 1)
		ft_tell(1, &(struct round){0}, sizeof(this_round));
	printf("  %u calls failed in turn\n", failures);
	FT_CHECK(failures > faults->calls_end - faults->calls);
}

static void meet_victims(void)
{
	struct ft_ep *ep = ft_open(.caps = CAPS, .wait = FI_WAIT_UNSPEC);

	for (;;) {
		ft_hear_idle(0, &this_round, sizeof(this_round));
		if (!this_round.call)
			break;
		ft_note("the victim's %s number %u", this_round.call,
			this_round.passage);
		persist_errors = 0;
		converse(ep, !(ft_arg & VICTIM_CALLS));
	}
	ft_close(ep);
}

static void each_call(void)
{
	bool uses_dir = ft_arg & JAMS;

	if (FT_THREAD_SANITIZER && ft_arg)
		ft_skip("the forks would take ThreadSanitizer a minute");
	story = story_endpoint;
	if (uses_dir)
		setenv("FI_SMR_DIR", ft_shared_dir(), 1);
	(ft_rank ? meet_victims : send_victims)();
	if (uses_dir)
		ft_remove_shared_dir();
}

static void tell_alone(void (*chosen)(void (*arm)(void)))
{
	const char *dir;

	if (FT_THREAD_SANITIZER)
		ft_skip("the forks would take ThreadSanitizer a minute");
	dir = ft_shared_dir();
	story = chosen;
	if (story == story_journal)
		setenv("FI_SMR_JOURNAL_DIR", dir, 1);
	else if (ft_arg & JAMS)
		setenv("FI_SMR_DIR", dir, 1);
	send_victims();
	ft_remove_shared_dir();
}

static void heap(void)
{
	tell_alone(story_heap);
}

static void journal(void)
{
	tell_alone(story_journal);
}

static void connection(void)
{
	tell_alone(story_connection);
}

static void scalable(void)
{
	tell_alone(story_scalable);
}

#define ALONE(function, mode)                                                  \
	{                                                                      \
		FT_CASE(function), .ranks = 1, .arg = (mode), .timeout_s = 300 \
	}

#define EACH_CALL(name, mode, settings)                          \
	{                                                        \
		name, each_call, .env = settings, .arg = (mode), \
				 .timeout_s = 300                \
	}

static const struct ft_case cases[] = {
	EACH_CALL("once/caller", VICTIM_CALLS, "FI_SMR_METHOD=cma-split"),
	EACH_CALL("once/callee", 0, "FI_SMR_DEEP_POOL_AFTER=0"),
	EACH_CALL("repeatedly/caller", JAMS | VICTIM_CALLS,
		  "FI_SMR_METHOD=sar FI_SMR_DEEP_POOL_AFTER=0"),
	EACH_CALL("repeatedly/callee", JAMS, "FI_SMR_DISABLE_CMA=1"),
	ALONE(heap, 0),
	ALONE(journal, 0),
	ALONE(connection, 0),
	ALONE(scalable, JAMS),
};

int main(int argc, char **argv)
{
	faults_select();
	return ft_main(argc, argv, cases, FT_COUNT(cases));
}
