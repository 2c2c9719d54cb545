/* SPDX-License-Identifier: BSD-2-Clause */
/* Closing memory or an endpoint that a stopped peer was about to write. */
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>

#include "faults/faults.h"
#include "harness/heap.h"

#define KEY 7
#define LEN (4 * MIB)
#define CAPS (FI_TAGGED | FI_RMA)

/* The bits of a case's argument. */
enum {
	SENDS = 1,	     /* and takes a job; else it writes directly */
	CLOSES_ENDPOINT = 2, /* and not the region */
	IN_HEAP = 4,
	KILLED = 8,
};

static struct {
	struct ft_ep *ep;
	struct fid_ep *victim; /* shares the queue of ep */
	struct fid_mr *mr;
	char *buf;
	pid_t writer;
	atomic_bool was_released;
} target;

static void write_to_parent(long unused)
{
	struct ft_ep *ep = heap_open(ft_open(.caps = CAPS));
	char *buf = ft_payload(LEN, 1), name[FT_NAME_SIZE];
	fi_addr_t parent;

	ft_name(name, "target");
	parent = ft_insert(ep, name);
	for (;;) {
		ssize_t ret =
			FT_RETRY((ft_arg & SENDS ? ft_try_send : ft_try_write)(
				ep, FT_OP(buf, LEN, parent, .key = KEY)));

		if (ret || ft_next(&ep->tx).err)
			return;
	}
}

static void open_target(void)
{
	struct ft_ep *ep = heap_open(ft_open(.caps = CAPS));
	char name[FT_NAME_SIZE];

	ft_name(name, "target");
	FT_OK(fi_endpoint(ep->domain, ep->info, &target.victim, NULL));
	FT_OK(fi_ep_bind(target.victim, &ep->av->fid, 0));
	FT_OK(fi_ep_bind(target.victim, &ep->rx.fid->fid,
			 FI_TRANSMIT | FI_RECV));
	FT_OK(fi_setname(&target.victim->fid, name, sizeof(name)));
	FT_OK(fi_enable(target.victim));
	target.ep = ep;
	target.buf = ft_arg & IN_HEAP ? heap_alloc(LEN, 0) : ft_alloc(LEN);
	FT_OK(fi_mr_reg(ep->domain, target.buf, LEN, FT_REMOTE, 0, KEY, 0,
			&target.mr, NULL));
}

/* The receiver may be quicker than the sender, so it takes several messages. */
static void stop_a_writer(void)
{
	struct ft_done done;
	int status = 0;

	if (FT_THREAD_SANITIZER)
		ft_skip("ThreadSanitizer allows a forked child no thread");
	ft_require_cma();
	faults_arm("stop", ft_arg & SENDS ? "chunk-taken" : "write-announced",
		   1);
	open_target();
	target.writer = ft_spawn(write_to_parent, 0);
	for (bool posted = false; !WIFSTOPPED(status);) {
		if (!posted)
			FT_OK(fi_trecv(target.victim, target.buf, LEN, NULL,
				       FI_ADDR_UNSPEC, 0, 0, NULL));
		posted = !ft_poll(&target.ep->rx, &done);
		ft_sleep_ms(0.1);
		FT_CHECK(waitpid(target.writer, &status, WUNTRACED | WNOHANG) >=
			 0);
	}
}

static void close_first(void)
{
	FT_OK(fi_close(ft_arg & CLOSES_ENDPOINT ? &target.victim->fid :
						  &target.mr->fid));
	ft_blank(target.buf, LEN);
}

static void finish(void)
{
	ft_reap(target.writer, ft_arg & KILLED ? SIGKILL : 0);
	ft_verify_blank(target.buf, LEN);
	FT_OK(fi_close(ft_arg & CLOSES_ENDPOINT ? &target.mr->fid :
						  &target.victim->fid));
}

static void cma_write_is_vetoed(void)
{
	stop_a_writer();
	close_first();
	kill(target.writer, SIGCONT);
	finish();
}

/* Uses the shared queue throughout, and acts on the line as a user would. */
static void *release_when_told(void *unused)
{
	char pid[32];

	snprintf(pid, sizeof(pid), "PID %d,", (int) target.writer);
	while (!ft_warnings(pid)) {
		fi_cq_read(target.ep->rx.fid, NULL, 0);
		ft_sleep_ms(1);
	}
	atomic_store_explicit(&target.was_released, true, memory_order_seq_cst);
	kill(target.writer, ft_arg & KILLED ? SIGKILL : SIGCONT);
	return NULL;
}

static void mapped_write_is_awaited(void)
{
	pthread_t user;

	stop_a_writer();
	ft_keep_warnings();
	FT_OK(pthread_create(&user, NULL, release_when_told, NULL));
	close_first();
	FT_CHECK(atomic_load_explicit(&target.was_released,
				      memory_order_seq_cst));
	FT_OK(pthread_join(user, NULL));
	FT_EQ(ft_warnings("a close waits for"), 1);
	finish();
}

#define CASE(label, function, how)                       \
	{                                                \
#function "/" label, function,           \
			.ranks = 1, .arg = (how),        \
			.env = "FI_SMR_METHOD=cma-split" \
	}

static const struct ft_case cases[] = {
	CASE("region", cma_write_is_vetoed, 0),
	CASE("endpoint", cma_write_is_vetoed, CLOSES_ENDPOINT),
	CASE("job", cma_write_is_vetoed, SENDS | CLOSES_ENDPOINT),
	CASE("region", mapped_write_is_awaited, IN_HEAP),
	CASE("killed", mapped_write_is_awaited,
	     IN_HEAP | CLOSES_ENDPOINT | KILLED),
	CASE("job", mapped_write_is_awaited, IN_HEAP | SENDS | CLOSES_ENDPOINT),
};

int main(int argc, char **argv)
{
	faults_select();
	return ft_main(argc, argv, cases, FT_COUNT(cases));
}
