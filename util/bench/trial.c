/* SPDX-License-Identifier: BSD-2-Clause */
#include "bench/trial.h"

#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "bench/cpus.h"
#include "bench/player.h"
#include "bench/scaling.h"
#include "bench/stats.h"

struct task {
	struct spec spec;
	const char *provider;
};

/* What the ranks share. Sums are read after they exit, so are relaxed. */
struct outcome {
	struct duet_shared duet;
	struct player_window window;
	struct scaling_board scaling;
	struct reading readings[PLACEMENT_COUNT];
	_Atomic int64_t memory_sums[MEMORY_KINDS];
};

static void probe_main(int rank, void *argument)
{
	const struct task *task = argument;
	struct link link;

	link_open(&link, task->provider, &task->spec, rank);
	link_close(&link);
}

static void play(struct player *player, const struct spec *spec)
{
	struct outcome *outcome = team_result();

	player->spec = *spec;
	player->duet = (struct duet){.spec = &player->spec,
				     .shared = &outcome->duet,
				     .rank = player->link.rank,
				     .context = player,
				     .progress = link_progress,
				     .heartbeat = team_heartbeat};
	if (spec_is_one_sided(spec))
		one_sided_play(player, &outcome->window, outcome->readings);
	else
		two_sided_play(player, outcome->readings);
}

static void pin(int cpu)
{
	if (!cpus_pin(cpu))
		team_fail("cannot run on CPU %d: %s", cpu, strerror(errno));
}

/* Pinning comes first, so that a rank's memory lands on its own NUMA node. */
static void scaling_main(int rank, void *argument)
{
	struct outcome *outcome = team_result();
	const struct task *task = argument;
	struct link link;
	double value;

	if (task->spec.rank_cpus)
		pin(task->spec.rank_cpus[rank]);
	link_open(&link, task->provider, &task->spec, rank);
	value = scaling_play(&link, &task->spec, &outcome->scaling);
	if (!rank) {
		outcome->readings[0] = (struct reading){value, NAN};
		outcome->readings[1] = (struct reading){NAN, NAN};
	}
	team_sleep_until_all();
	link_close(&link);
}

/* Ranks 0 and 1 are timed. The idle peers greet them, then sleep. */
static void pair_main(int rank, void *argument)
{
	static struct player player;
	const struct task *task = argument;
	const struct spec *spec = &task->spec;
	bool timed = rank < 2;

	if (timed)
		pin(spec->cpus[rank]);
	link_open(&player.link, task->provider, spec, rank);
	link_greet(&player.link, timed ? spec->ranks : 2);
	team_sleep_until_all();
	if (timed)
		play(&player, spec);
	team_sleep_until_all();
	link_close(&player.link);
}

static int64_t proc_bytes(const char *path, const char *field)
{
	FILE *file = fopen(path, "re");
	size_t length = strlen(field);
	int64_t kib = -1;
	char line[256];

	if (!file)
		team_fail("cannot read %s: %s", path, strerror(errno));
	while (kib < 0 && fgets(line, sizeof(line), file)) {
		if (!strncmp(line, field, length))
			kib = atoll(line + length);
	}
	fclose(file);
	if (kib < 0)
		team_fail("%s lacks %s, which needs Linux 5.3", path, field);
	return kib * 1024;
}

/* Proportional sizes count each shared page once over all the ranks. */
static void memory_add(int64_t sign)
{
	static const char *const sources[MEMORY_KINDS][2] = {
		[MEMORY_SHARED] = {"/proc/self/smaps_rollup", "Pss_Shmem:"},
		[MEMORY_PRIVATE] = {"/proc/self/smaps_rollup", "Pss_Anon:"},
		[MEMORY_TABLES] = {"/proc/self/status", "VmPTE:"},
	};
	struct outcome *outcome = team_result();

	team_sleep_until_all();
	for (int kind = 0; kind < MEMORY_KINDS; kind++)
		atomic_fetch_add_explicit(
			&outcome->memory_sums[kind],
			sign * proc_bytes(sources[kind][0], sources[kind][1]),
			memory_order_relaxed);
	team_sleep_until_all();
}

static void crowd_main(int rank, void *argument)
{
	const struct task *task = argument;
	bool footprint = task->spec.test == TEST_FOOTPRINT;
	struct link link;

	/* What a process holds before it opens the provider does not count. */
	if (footprint) {
		link_start_library(task->provider);
		memory_add(-1);
	}
	link_open(&link, task->provider, &task->spec, rank);
	link_greet(&link, task->spec.ranks);
	if (footprint)
		memory_add(1);
	else
		team_sleep_until_all();
	link_close(&link);
}

static bool task_run(struct task *task, void (*main)(int, void *),
		     struct outcome *outcome, struct trial *trial)
{
	struct team_job job = {.size = task->spec.ranks,
			       .timeout_s = task->spec.timeout_s,
			       .main = main,
			       .argument = task,
			       .result = outcome,
			       .result_size = sizeof(*outcome)};
	bool ok = team_run(&job);

	memcpy(trial->error, job.error, sizeof(job.error));
	return ok;
}

static bool crowd_run(struct task *task, struct trial *trial)
{
	uint64_t start = stats_now_ns();
	struct outcome outcome;
	double value = 0;

	if (!task_run(task, crowd_main, &outcome, trial))
		return false;
	for (int kind = 0; kind < MEMORY_KINDS; kind++) {
		int64_t sum = atomic_load_explicit(&outcome.memory_sums[kind],
						   memory_order_relaxed);

		trial->memory[kind] = (double) sum / task->spec.ranks;
		value += trial->memory[kind];
	}
	if (task->spec.test == TEST_START_UP)
		value = (double) (stats_now_ns() - start);
	trial->readings[0] = (struct reading){value, NAN};
	trial->readings[1] = (struct reading){NAN, NAN};
	return true;
}

bool trial_run(const struct spec *spec, const char *provider,
	       struct trial *trial)
{
	struct task task = {*spec, provider};
	struct outcome outcome;

	memset(trial, 0, sizeof(*trial));
	if (!test_infos[spec->test].crowd)
		task.spec.ranks = 2 + spec->idle_peers;
	else if (!spec_is_scaling(spec))
		return crowd_run(&task, trial);
	if (!task_run(&task, spec_is_scaling(spec) ? scaling_main : pair_main,
		      &outcome, trial))
		return false;
	memcpy(trial->readings, outcome.readings, sizeof(outcome.readings));
	return true;
}

bool trial_probe(const struct spec *spec, const char *provider,
		 struct trial *trial)
{
	struct task task = {*spec, provider};

	task.spec.ranks = 1;
	return task_run(&task, probe_main, NULL, trial);
}
