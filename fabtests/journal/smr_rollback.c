/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A receiver is killed at 100 random moments during 100,000 messages, and each
 * time goes back to its last checkpoint. Its receives are wildcards, and each
 * must get the first message that it neither has nor awaits. So a message that
 * is lost, repeated or out of order fails the test at once.
 */
#include <assert.h>
#include <rdma/fi_ext_smr.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "harness/journal.h"

#define MESSAGES 100000
#define KILLS 100
#define PER_LIFE (MESSAGES / (KILLS + 1))
#define LONGEST 200000
#define WINDOW 16 /* operations under way at either end */
#define LEAD 1500 /* messages by which the sender may be ahead */

struct checkpoint {
	long received;
	uint8_t has[MESSAGES / 8];
	size_t run_count;
	struct fi_smr_run runs[WINDOW + 1];
};

/* Its atomics are sequentially consistent, and each has one writer. */
struct shared {
	struct checkpoint checkpoints[2];
	atomic_int current; /* hands a checkpoint to the next receiver */
	atomic_long received;
};

static_assert(sizeof(struct shared) <= FT_SCRATCH_SIZE, "fits the scratch");

struct slot {
	long index;
	bool busy;
	char buf[LONGEST];
};

static struct slot slots[WINDOW];
static struct shared *shared;

static size_t length_of(long index)
{
	uint64_t state = index, kind = ft_random(&state) % 256;

	return ft_random(&state) % (kind < 2  ? LONGEST :
				    kind < 32 ? 6000 :
						100);
}

static long load(atomic_long *count)
{
	return atomic_load_explicit(count, memory_order_seq_cst);
}

static struct slot *free_slot(void)
{
	for (int i = 0; i < WINDOW; i++)
		if (!slots[i].busy)
			return &slots[i];
	return NULL;
}

static bool try_send(struct ft_ep *ep, long index)
{
	struct slot *slot = free_slot();
	ssize_t err;

	if (!slot || index >= load(&shared->received) + LEAD)
		return false;
	ft_fill(slot->buf, length_of(index), index);
	err = fi_tsend(ep->fid, slot->buf, length_of(index), NULL, 0, index,
		       slot);
	if (err != -FI_EAGAIN && err != -FI_EHOSTUNREACH)
		FT_OK(err);
	slot->busy = !err;
	return !err;
}

static void send_all(const char *receiver)
{
	long sent = 0, completed = 0;
	struct ft_done done;
	struct ft_ep *ep;

	ft_journal_enable();
	ep = ft_open(0);
	ft_insert(ep, receiver);
	while (completed < MESSAGES) {
		if (sent < MESSAGES && try_send(ep, sent))
			sent++;
		else
			ft_progress();
		for (; ft_poll(&ep->tx, &done); completed++) {
			struct slot *slot = done.context;

			FT_CHECK(!done.err || done.err == FI_ECONNRESET);
			FT_CHECK(slot && slot->busy);
			slot->busy = false;
		}
	}
	ft_barrier();
	ft_expect_none(&ep->tx);
	/* The last checkpoint has trimmed all but the window. */
	while (ft_journal_stat().st_blocks * 512 > 1 << 20)
		ft_progress();
	FT_CHECK(ft_journal_count("", "seq") < 100);
}

struct receiver {
	struct ft_ep *ep;
	struct fi_smr_journal_ops *journal;
	struct checkpoint state;
	long posted; /* the messages before this one have been asked for */
};

static void save(struct receiver *self)
{
	struct checkpoint *state = &self->state;
	int spare =
		!atomic_load_explicit(&shared->current, memory_order_seq_cst);

	state->run_count = FT_COUNT(state->runs);
	FT_OK(self->journal->position(self->ep->fid, state->runs,
				      &state->run_count));
	shared->checkpoints[spare] = *state;
	atomic_store_explicit(&shared->current, spare, memory_order_seq_cst);
	FT_OK(self->journal->trim(self->ep->fid, state->runs,
				  state->run_count));
}

static void resume(struct receiver *self, const char *name)
{
	self->state = shared->checkpoints[atomic_load_explicit(
		&shared->current, memory_order_seq_cst)];
	self->ep = ft_open(.name = name, .disabled = true);
	FT_OK(fi_open_ops(&self->ep->fid->fid, FI_SMR_JOURNAL_OPS, 0,
			  (void **) &self->journal, NULL));
	FT_OK(self->journal->restore(self->ep->fid, self->state.runs,
				     self->state.run_count));
	FT_OK(fi_enable(self->ep->fid));
}

static void post_receives(struct receiver *self)
{
	struct slot *slot;

	for (; self->posted < MESSAGES && (slot = free_slot());
	     self->posted++) {
		if (self->state.has[self->posted / 8] >> self->posted % 8 & 1)
			continue;
		slot->index = self->posted;
		slot->busy = true;
		FT_POST(fi_trecv(self->ep->fid, slot->buf, LONGEST, NULL,
				 FI_ADDR_UNSPEC, 0, ~0ULL, slot));
	}
}

static void receive_one(struct receiver *self)
{
	struct ft_done done = ft_next(&self->ep->rx);
	struct slot *slot = done.context;

	FT_EQ(done.err, 0);
	FT_EQ(done.tag, slot->index);
	FT_EQ(done.len, length_of(slot->index));
	ft_verify(slot->buf, done.len, slot->index);
	slot->busy = false;
	self->state.has[slot->index / 8] |= 1 << slot->index % 8;
	atomic_store_explicit(&shared->received, ++self->state.received,
			      memory_order_seq_cst);
}

/* A timer can strike anywhere, even while the only other core is busy. */
static void arrange_kill(uint64_t *random)
{
	struct sigevent event = {.sigev_notify = SIGEV_SIGNAL,
				 .sigev_signo = SIGKILL};
	struct itimerspec when = {
		.it_value.tv_nsec = (long) (1 + ft_random(random) % 200000)};
	timer_t timer;

	FT_OK(timer_create(CLOCK_MONOTONIC, &event, &timer));
	FT_OK(timer_settime(timer, 0, &when, NULL));
}

static void live(const char *name, long life)
{
	long doom = life < KILLS ? (life + 1) * PER_LIFE : -1;
	static struct receiver self;
	uint64_t random = life;

	resume(&self, name);
	while (self.state.received < MESSAGES) {
		if (self.state.received == doom)
			arrange_kill(&random);
		while (doom > 0 && self.state.received == doom + PER_LIFE / 2)
			ft_progress();
		post_receives(&self);
		receive_one(&self);
		if (ft_random(&random) % 400 == 0)
			save(&self);
	}
	save(&self);
	FT_CHECK(self.state.run_count == 1 &&
		 self.state.runs[0].end == MESSAGES);
	ft_recv(self.ep, slots[0].buf, LONGEST, .peer = FI_ADDR_UNSPEC,
		.ignore = ~0ULL);
	ft_expect_none(&self.ep->rx);
}

static void rollback(void)
{
	char name[FT_NAME_SIZE];
	int status;

	shared = ft_scratch();
	ft_name(name, "receiver");
	if (!ft_rank) {
		send_all(name);
		return;
	}
	for (long life = 0; life < KILLS; life++) {
		pid_t child = fork();

		if (!child) {
			live(name, life);
			FT_FAIL("life %ld outlived its kill", life);
		}
		FT_EQ(waitpid(child, &status, 0), child);
		FT_CHECK(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL);
	}
	live(name, KILLS);
	ft_barrier();
}

static const struct ft_case cases[] = {
	{FT_CASE(rollback), .variants = ft_cma_on_off, .timeout_s = 120},
};

int main(int argc, char **argv)
{
	return ft_journal_main(argc, argv, cases, FT_COUNT(cases));
}
