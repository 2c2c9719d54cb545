/* SPDX-License-Identifier: BSD-2-Clause */
#include "monkey.h"

#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "harness/child.h"
#include "worker.h"

struct ledger *ledger;

static struct {
	pid_t pid;
	bool changed;
	int status;
	double stopped_until; /* 0 unless monkey_strike() stopped it */
} workers[SEATS];

static uint64_t random_state;
static unsigned kills, exits, stops;

unsigned monkey_pick(unsigned choices)
{
	return ft_random(&random_state) % choices;
}

pid_t monkey_pid(int seat)
{
	return workers[seat].pid;
}

unsigned monkey_kills(void)
{
	return kills;
}

static void set_stage(int seat, enum stage stage)
{
	STORE(ledger->seats[seat].phase, incarnation_of(seat) * STAGES + stage);
}

static void resume(int seat)
{
	if (workers[seat].stopped_until)
		kill(workers[seat].pid, SIGCONT);
	workers[seat].stopped_until = 0;
}

static void resume_all(void)
{
	for (int seat = 0; seat < SEATS; seat++)
		resume(seat);
}

void monkey_fill(int seat, bool doomed)
{
	STORE(ledger->seats[seat].order, CARRY_ON);
	set_stage(seat, doomed ? ENDING : STARTING);
	workers[seat].changed = false;
	workers[seat].pid = ft_spawn(worker_run, seat);
}

static void note_departure(int seat, bool killed)
{
	workers[seat].pid = 0;
	workers[seat].stopped_until = 0;
	STORE(ledger->seats[seat].phase, (incarnation_of(seat) + 1) * STAGES);
	kills += killed;
	exits += !killed;
}

static void note_change(int seat, int status)
{
	workers[seat].changed = true;
	workers[seat].status = status;
	if (WIFSTOPPED(status))
		return;
	ft_child_judge(status,
		       LOAD(ledger->seats[seat].order) && WIFEXITED(status) ?
			       0 :
			       SIGKILL);
	FT_CHECK(may_have_ended(seat, incarnation_of(seat)));
	note_departure(seat, WIFSIGNALED(status));
}

/* The children of dead workers are ours to reap too. */
static void reap_all(void)
{
	int status;

	for (pid_t pid;
	     (pid = waitpid(-1, &status, WNOHANG | WUNTRACED)) > 0;) {
		int seat = 0;

		while (seat < SEATS && workers[seat].pid != pid)
			seat++;
		if (seat < SEATS)
			note_change(seat, status);
		else
			ft_child_judge(status, 0);
	}
}

bool monkey_notices(int seat, int *status)
{
	bool changed = workers[seat].changed;

	*status = workers[seat].status;
	workers[seat].changed = false;
	return changed;
}

void monkey_pause(double ms)
{
	ft_sleep_ms(ms);
	reap_all();
	for (int seat = 0; seat < SEATS; seat++)
		if (workers[seat].stopped_until < ft_now_ms())
			resume(seat);
}

/* A close may wait for a peer that is stopped inside a direct write. */
void monkey_order(int seat, enum order order)
{
	resume_all();
	set_stage(seat, ENDING);
	STORE(ledger->seats[seat].order, order);
}

void monkey_vacate(int seat, enum ending ending)
{
	int signal = SIGKILL;

	if (ending != BY_SIGKILL) {
		monkey_order(seat,
			     ending == BY_CLOSE ? CLOSE_AND_EXIT : JUST_EXIT);
		signal = 0;
	} else {
		set_stage(seat, ENDING);
		kill(workers[seat].pid, signal);
	}
	ft_reap(workers[seat].pid, signal);
	note_departure(seat, signal);
}

static void fill_vacancies(void)
{
	for (int seat = 0; seat < SEATS; seat++)
		if (!workers[seat].pid)
			monkey_fill(seat, false);
}

/* It waits for no worker, so deaths overlap and busy cores slow it little. */
void monkey_strike(void)
{
	int seat = 1 + (int) monkey_pick(SEATS - 1);
	enum stage stage = phase_of(seat) % STAGES;
	unsigned choice = monkey_pick(16);

	if (monkey_pick(8))
		fill_vacancies();
	if (!workers[seat].pid || stage == ENDING ||
	    (stage == STARTING && monkey_pick(4)))
		return;
	if (choice < 2) {
		kill(workers[seat].pid, SIGSTOP);
		workers[seat].stopped_until = ft_now_ms() + monkey_pick(300);
		stops++;
	} else if (choice < 4) {
		monkey_order(seat, choice % 2 ? CLOSE_AND_EXIT : JUST_EXIT);
	} else {
		set_stage(seat, ENDING);
		kill(workers[seat].pid, SIGKILL);
	}
}

void monkey_calm(void)
{
	unsigned calm = LOAD(ledger->calm) + 1;

	resume_all();
	for (int seat = 0; seat < SEATS; seat++) {
		while (phase_of(seat) % STAGES != UP) {
			fill_vacancies();
			FT_AT(monkey_pause(1));
		}
	}
	STORE(ledger->calm, calm);
	for (int seat = 0; seat < SEATS; seat++)
		while (LOAD(ledger->seats[seat].settled) != calm)
			FT_AT(monkey_pause(1));
	STORE(ledger->calm, calm + 1);
}

void monkey_begin(bool fences)
{
	ledger = ft_share(sizeof(*ledger));
	random_state = ledger->seed = ft_setting("FT_SEED", 1);
	ft_note("FT_SEED=%" PRIu64, ledger->seed);
	ledger->fences = fences;
	prctl(PR_SET_CHILD_SUBREAPER, 1);
	monkey_calm();
}

void monkey_end(void)
{
	atomic_ullong *tallies = ledger->tallies;

	monkey_calm();
	printf("  seed %" PRIu64 ": %u kills, %u exits, %u stops, %llu forks, "
	       "%llu removals, %llu floods; %llu messages (%llu MB), %llu "
	       "accesses, %llu "
	       "errors, %llu whole and %llu cut connections, all as the model "
	       "allows\n",
	       ledger->seed, kills, exits, stops, LOAD(tallies[FORKS]),
	       LOAD(tallies[REMOVALS]), LOAD(tallies[FLOODS]),
	       LOAD(tallies[MESSAGES]), LOAD(tallies[BYTES]) / 1000000,
	       LOAD(tallies[ACCESSES]), LOAD(tallies[ERRORS]),
	       LOAD(tallies[CONNECTIONS]), LOAD(tallies[CUT_CONNECTIONS]));
	for (int seat = 0; seat < SEATS; seat++)
		monkey_vacate(seat, BY_CLOSE);
}
