/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Times tagged messages between two processes, on any provider. network.py runs
 * it under scripts/two-hosts, and reads a figure from each line that it prints.
 *
 * Usage: network PROVIDER local|remote TEST:BYTES...
 *
 * With "remote", the second process is in the other host's network. The tests:
 *   latency    nanoseconds one way
 *   rate       messages a second, in windows of 64
 *   bandwidth  bytes a second, likewise
 *
 * Two more take a number of remote peers in place of BYTES. They give bytes of
 * memory and nanoseconds for each peer:
 *
 *   idle       for inserting its address; only with smr
 *   contact    for exchanging a first message with it
 */
#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/name.h"
#include "bench/cpus.h"
#include "bench/link.h"
#include "bench/stats.h"
#include "bench/team.h"

#define OTHER_NETWORK "/run/two-hosts/net-b"
#define ROWS_MAX 32
#define SLICES 9
#define SLICE_NS 8e6

struct plan {
	const char *provider;
	bool is_remote;
	int row_count;
	char **rows;
};

struct results {
	int count;
	double figures[2 * ROWS_MAX];
};

struct row {
	const struct plan *plan;
	struct link *link;
	char test[16];
	size_t size;
	char *buffer;
	struct fi_context2 contexts[SPEC_WINDOW];
};

static const struct spec spec = {.test = TEST_LATENCY, .ranks = 2};

static void record(const struct row *row, double figure)
{
	struct results *results = team_result();

	if (!row->link->rank)
		results->figures[results->count++] = figure;
}

static void transfer(struct row *row, int sender, void *buffer, size_t size,
		     int count)
{
	struct link *link = row->link;

	for (int i = 0; i < count; i++) {
		if (link->rank == sender)
			link_send(link, buffer, size, TAG_DATA,
				  &row->contexts[i]);
		else
			link_receive(link, buffer, size, TAG_DATA,
				     &row->contexts[i]);
	}
	link_wait(link);
}

/* Rank 0 chooses the number of rounds. Gives the nanoseconds that each took. */
static double slice_run(struct row *row, uint64_t rounds)
{
	bool is_latency = !strcmp(row->test, "latency");
	uint64_t start;

	transfer(row, 0, &rounds, sizeof(rounds), 1);
	start = stats_now_ns();
	for (uint64_t i = 0; i < rounds; i++) {
		transfer(row, 0, row->buffer, row->size,
			 is_latency ? 1 : SPEC_WINDOW);
		transfer(row, 1, row->buffer, is_latency ? row->size : 0, 1);
	}
	team_heartbeat();
	return (double) (stats_now_ns() - start) / (double) rounds;
}

static void measure_traffic(struct row *row)
{
	double times[SLICES], each;

	row->buffer = link_buffer_alloc(row->link, row->size);
	each = slice_run(row, 1);
	/* The first three slices warm up, and settle the number of rounds. */
	for (int i = -3; i < SLICES; i++) {
		each = slice_run(row, (uint64_t) (SLICE_NS / each) + 1);
		times[MAX(i, 0)] = each;
	}
	link_buffer_free(row->link, row->buffer, row->size);
	each = stats_median(times, SLICES);
	if (!strcmp(row->test, "latency"))
		record(row, each / 2);
	else if (!strcmp(row->test, "rate"))
		record(row, SPEC_WINDOW * 1e9 / each);
	else
		record(row, SPEC_WINDOW * 1e9 / each * (double) row->size);
}

struct spent {
	double bytes;
	double ns;
};

static struct spent spent_so_far(void)
{
	FILE *file = fopen("/proc/self/statm", "re");
	double resident, from_files;

	if (!file || fscanf(file, "%*f %lf %lf", &resident, &from_files) != 2)
		team_fail("cannot read /proc/self/statm");
	fclose(file);
	return (struct spent){(resident - from_files) * getpagesize(),
			      (double) stats_now_ns()};
}

static void record_per_peer(const struct row *row, struct spent before)
{
	struct spent after = spent_so_far();

	record(row, (after.bytes - before.bytes) / (double) row->size);
	record(row, (after.ns - before.ns) / (double) row->size);
}

static fi_addr_t insert(struct link *link, const void *address)
{
	fi_addr_t peer;

	if (fi_av_insert(link->av, address, 1, &peer, 0, NULL) != 1)
		team_fail("fi_av_insert refused an address");
	return peer;
}

/* The made-up peers differ from the real one only in their secrets. */
static void measure_idle(struct row *row)
{
	struct spent before = spent_so_far();
	struct smr_route route;

	memcpy(&route, team_name(1), sizeof(route));
	for (size_t i = 0; i < row->size && !row->link->rank; i++) {
		route.secret++;
		insert(row->link, &route);
	}
	record_per_peer(row, before);
}

/* Rank 1 stands for many peers, with one endpoint for each. */
static void answer_contacts(struct row *row)
{
	struct link *links = calloc(row->size, sizeof(*links));

	if (!links)
		team_fail("out of memory");
	for (size_t i = 0; i < row->size; i++) {
		link_open(&links[i], row->plan->provider, &spec, 1);
		links[i].peer = insert(&links[i], team_name(0));
		transfer(row, 1, team_name(1), TEAM_NAME_SIZE, 1);
	}
	for (size_t i = 0; i < row->size; i++) {
		struct row other = {.link = &links[i]};

		transfer(&other, 0, NULL, 0, 1);
		transfer(&other, 1, NULL, 0, 1);
	}
	transfer(row, 0, NULL, 0, 1);
	free(links);
}

static void make_contacts(struct row *row)
{
	char(*names)[TEAM_NAME_SIZE] = calloc(row->size, sizeof(*names));
	fi_addr_t partner = row->link->peer;
	struct spent before;

	if (!names)
		team_fail("out of memory");
	for (size_t i = 0; i < row->size; i++)
		transfer(row, 1, names[i], sizeof(*names), 1);
	before = spent_so_far();
	for (size_t i = 0; i < row->size; i++) {
		row->link->peer = insert(row->link, names[i]);
		transfer(row, 0, NULL, 0, 1);
		transfer(row, 1, NULL, 0, 1);
	}
	record_per_peer(row, before);
	row->link->peer = partner;
	transfer(row, 0, NULL, 0, 1);
	free(names);
}

static void row_run(const struct plan *plan, struct link *link,
		    const char *text)
{
	struct row row = {.plan = plan, .link = link};

	if (sscanf(text, "%15[a-z]:%zu", row.test, &row.size) != 2 || !row.size)
		team_fail("'%s' is not TEST:BYTES", text);
	if (!strcmp(row.test, "idle"))
		measure_idle(&row);
	else if (!strcmp(row.test, "contact"))
		(link->rank ? answer_contacts : make_contacts)(&row);
	else if (!strcmp(row.test, "latency") || !strcmp(row.test, "rate") ||
		 !strcmp(row.test, "bandwidth"))
		measure_traffic(&row);
	else
		team_fail("there is no test '%s'", row.test);
}

static void enter_other_network(void)
{
	int fd = open(OTHER_NETWORK, O_RDONLY | O_CLOEXEC);

	if (fd < 0 || setns(fd, CLONE_NEWNET))
		team_fail("cannot enter " OTHER_NETWORK ": %s; run this under "
			  "scripts/two-hosts",
			  strerror(errno));
	close(fd);
}

static void rank_main(int rank, void *argument)
{
	const struct plan *plan = argument;
	struct link link;
	int cpus[2];

	if (!cpus_choose(cpus) || !cpus_pin(cpus[rank]))
		team_fail("this needs two cores");
	if (rank && plan->is_remote)
		enter_other_network();
	link_open(&link, plan->provider, &spec, rank);
	if (strcmp(link.info->fabric_attr->prov_name, plan->provider))
		team_fail("libfabric chose %s for %s",
			  link.info->fabric_attr->prov_name, plan->provider);
	link_greet(&link, spec.ranks);
	for (int i = 0; i < plan->row_count; i++)
		row_run(plan, &link, plan->rows[i]);
	team_poll_until_all(link_progress, &link);
	link_close(&link);
}

int main(int argc, char **argv)
{
	static struct results results;
	struct plan plan;
	struct team_job job = {.size = 2,
			       .timeout_s = 30,
			       .main = rank_main,
			       .argument = &plan,
			       .result = &results,
			       .result_size = sizeof(results)};

	if (argc < 4 || argc - 3 > ROWS_MAX) {
		fputs("usage: network PROVIDER local|remote TEST:BYTES...\n",
		      stderr);
		return 2;
	}
	plan = (struct plan){argv[1], !strcmp(argv[2], "remote"), argc - 3,
			     argv + 3};
	if (!team_run(&job)) {
		fprintf(stderr, "network: %s\n", job.error);
		return EXIT_FAILURE;
	}
	for (int i = 0; i < results.count; i++)
		printf("%.1f\n", results.figures[i]);
	return EXIT_SUCCESS;
}
