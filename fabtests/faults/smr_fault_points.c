/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * One worker of the chaos test is killed or stopped at each fault point of the
 * source in turn. A point that no worker reaches fails the case.
 */
#include <rdma/fi_ext_smr.h>
#include <signal.h>
#include <string.h>
#include <sys/wait.h>

#include "chaos/monkey.h"
#include "faults/faults.h"
#include "harness/child.h"
#include "harness/journal.h"

#define VICTIM 1
#define FIRST_PATIENCE_MS 60
#define LAST_PATIENCE_MS 8000
#define LATER_PASSAGES 30
#define ACCESSES_MEANWHILE 4

#define RECORDED 12
#define TRIMMED 4
#define RECORDED_SIZE 20000

/* The workers keep no journal, so these have a case of their own. */
static const char *const journal_points[] = {
	"record-unsealed",
	"message-recorded",
	"gap-written",
	"message-replayed",
};

static bool is_journal_point(const char *point)
{
	for (size_t i = 0; i < FT_COUNT(journal_points); i++)
		if (!strcmp(point, journal_points[i]))
			return true;
	return false;
}

static bool is_struck(int status)
{
	return WIFSIGNALED(status) || WIFSTOPPED(status);
}

static bool changes_within(double ms, int *status)
{
	double end = ft_now_ms() + ms;

	while (!monkey_notices(VICTIM, status)) {
		if (ft_now_ms() > end)
			return false;
		monkey_pause(1);
	}
	return true;
}

/* The victim lives through traffic, a peer's death and its own close. */
static bool strikes(const char *action, const char *point, unsigned passage,
		    double patience_ms)
{
	int status, other = VICTIM + 1 + (int) monkey_pick(SEATS - VICTIM - 1);

	if (monkey_pid(VICTIM))
		monkey_vacate(VICTIM, BY_SIGKILL);
	faults_arm(action, point, passage);
	monkey_fill(VICTIM, !strcmp(action, "kill"));
	faults_disarm();
	if (changes_within(patience_ms, &status))
		return is_struck(status);
	monkey_vacate(other, BY_SIGKILL);
	monkey_fill(other, false);
	if (changes_within(patience_ms, &status))
		return is_struck(status);
	monkey_order(VICTIM, CLOSE_AND_EXIT);
	while (!changes_within(patience_ms, &status))
		;
	return is_struck(status);
}

static void strike_first_passage(const char *action, const char *point)
{
	for (double ms = FIRST_PATIENCE_MS; !strikes(action, point, 1, ms);
	     ms *= 1.25)
		if (ms > LAST_PATIENCE_MS)
			FT_FAIL("no worker reaches this point; add what leads "
				"there to fabtests/chaos");
}

static void kill_at(const char *point)
{
	strike_first_passage("kill", point);
	strikes("kill", point, 2 + monkey_pick(LATER_PASSAGES),
		FIRST_PATIENCE_MS);
}

static void await_accesses(int from, int to)
{
	unsigned before = LOAD(ledger->accesses[from][to]);

	while (LOAD(ledger->accesses[from][to]) - before < ACCESSES_MEANWHILE)
		FT_AT(monkey_pause(1));
}

/* Since the victim is not doomed, any error that concerns it is a failure. */
static void stop_at(const char *point)
{
	int status;

	strike_first_passage("stop", point);
	for (int other = VICTIM + 1; other < SEATS; other++) {
		await_accesses(0, other);
		await_accesses(other, 0);
	}
	kill(monkey_pid(VICTIM), SIGCONT);
	while (LOAD(ledger->seats[VICTIM].order) && monkey_pid(VICTIM))
		changes_within(1, &status);
}

static void sweep(void (*test)(const char *point))
{
	const struct faults *faults = faults_find();

	ft_require_cma();
	FT_CHECK(faults->points < faults->points_end);
	for (const char *const *at = faults->points; at < faults->points_end;
	     at++) {
		const char *const *first = faults->points;

		/* Inlining may list a point twice. */
		while (strcmp(*first, *at) != 0)
			first++;
		if (first != at || is_journal_point(*at))
			continue;
		test(*at);
		monkey_calm();
	}
	monkey_end();
}

static void killed_at_each_point(void)
{
	monkey_begin(true);
	sweep(kill_at);
}

static void stopped_at_each_point(void)
{
	monkey_begin(false);
	sweep(stop_at);
}

static void record_and_replay(long unused)
{
	struct ft_ep *ep = ft_open(0);
	char name[FT_NAME_SIZE];

	ft_name(name, "receiver");
	ft_insert(ep, name);
	for (int tag = 0; tag < RECORDED; tag++)
		ft_send_checked(ep, 0, RECORDED_SIZE, tag);
	for (;;)
		ft_progress();
}

static struct ft_ep *restore(struct fi_smr_journal_ops **journal,
			     const struct fi_smr_run *runs, size_t count)
{
	char name[FT_NAME_SIZE];
	struct ft_ep *ep;

	ft_name(name, "receiver");
	ep = ft_open(.name = name, .disabled = true);
	FT_OK(fi_open_ops(&ep->fid->fid, FI_SMR_JOURNAL_OPS, 0,
			  (void **) journal, NULL));
	FT_OK((*journal)->restore(ep->fid, runs, count));
	FT_OK(fi_enable(ep->fid));
	return ep;
}

static void receive_trim_and_roll_back(long unused)
{
	struct fi_smr_journal_ops *journal;
	struct fi_smr_run runs[4] = {0};
	struct ft_ep *ep = restore(&journal, runs, 0);
	atomic_int *received = ft_scratch();
	size_t count = FT_COUNT(runs);
	long blocks;

	ft_tell(0, NULL, 0);
	for (int tag = 0; tag < RECORDED; tag++) {
		if (tag == TRIMMED)
			FT_OK(journal->position(ep->fid, runs, &count));
		ft_recv_checked(ep, FI_ADDR_UNSPEC, RECORDED_SIZE, tag);
		ADD(*received, 1);
	}
	blocks = ft_journal_stat().st_blocks;
	FT_OK(journal->trim(ep->fid, runs, count));
	while (ft_journal_stat().st_blocks >= blocks)
		ft_progress();
	ft_close(ep);
	ep = restore(&journal, runs, count);
	for (int tag = TRIMMED; tag < RECORDED; tag++)
		ft_recv_checked(ep, FI_ADDR_UNSPEC, RECORDED_SIZE, tag);
}

/* A dead sender's journal can be read, and has all that was received. */
static void struck_in_journal(void)
{
	const char *point = journal_points[ft_arg / 2];
	bool kills = ft_arg % 2, trims = ft_arg / 2 >= 2;
	pid_t receiver = ft_spawn(receive_trim_and_roll_back, 0), sender;
	int status;

	ft_hear_idle(0, NULL, 0);
	ft_journal_enable();
	faults_arm(kills ? "kill" : "stop", point, trims ? 1 : RECORDED / 2);
	sender = ft_spawn(record_and_replay, 0);
	FT_EQ(waitpid(sender, &status, WUNTRACED), sender);
	if (kills) {
		ft_child_judge(status, SIGKILL);
		kill(receiver, SIGKILL);
		waitpid(receiver, NULL, 0);
	} else {
		FT_CHECK(WIFSTOPPED(status));
		kill(sender, SIGCONT);
		ft_reap(receiver, 0);
		ft_slay(sender);
	}
	FT_CHECK(ft_journal_count("", "seq") >=
		 LOAD(*(atomic_int *) ft_scratch()) -
			 (trims || !kills ? TRIMMED : 0));
}

#define IN_JOURNAL(name, number)                                              \
	{name "/stopped", struck_in_journal, .ranks = 1, .arg = 2L * number}, \
	{                                                                     \
		name "/killed", struck_in_journal, .ranks = 1,                \
						   .arg = 2L * number + 1     \
	}

static const struct ft_case cases[] = {
	{FT_CASE(killed_at_each_point), .ranks = 1, .timeout_s = 300},
	{FT_CASE(stopped_at_each_point), .ranks = 1, .timeout_s = 300},
	IN_JOURNAL("record-unsealed", 0),
	IN_JOURNAL("message-recorded", 1),
	IN_JOURNAL("gap-written", 2),
	IN_JOURNAL("message-replayed", 3),
};

int main(int argc, char **argv)
{
	faults_select();
	return ft_journal_main(argc, argv, cases, FT_COUNT(cases));
}
