/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef CHAOS_WORKER_H
#define CHAOS_WORKER_H

/*
 * A worker is the process in one seat. It does random things to all seats, its
 * own included, and holds every outcome against the ledger.
 */
#include "harness/harness.h"
#include "ledger.h"

#define LONGEST 600000

/* The context of every operation. */
struct task {
	void (*done)(struct task *task, const struct ft_done *done);
	bool pending;
	int peer;
	unsigned incarnation; /* the peer's, before it was posted */
};

struct worker {
	int seat;
	unsigned incarnation;
	uint64_t random;
	struct ft_ep *ep;
	fi_addr_t addrs[SEATS];
	char names[SEATS][FT_NAME_SIZE];
	unsigned known[SEATS]; /* across hosts: the incarnation of each name */
	unsigned removals;     /* odd while addresses are out of the vector */
	unsigned transmits;    /* that have yet to complete */
};

extern struct worker self;

static inline bool across_hosts(void)
{
	return ft_hosts > 1;
}

/* The body of the process. */
void worker_run(long seat);

unsigned pick(unsigned choices);
size_t pick_length(void);

/* These bracket the posting of a transmit. False if it was refused. */
void transmit_begin(struct task *task, int peer);
bool transmit_end(struct task *task, ssize_t ret);

/* Each gives false if it can do nothing just now. */
bool message_send(int peer, enum kind kind, bool roll_call);
bool flood_begin(int peer);
bool floods_go_on(void);
bool messages_receive(bool eagerly);
bool access_memory(int peer);
bool access_counters(int peer);
bool connection_place(int peer);
bool connections_tend(void);

/* Takes back the receives that are directed at a seat. */
void messages_cancel(int peer);

/* Whether all that was sent here is accounted for. */
bool messages_are_settled(void);
void messages_describe(void);

/* Registers what peers access. */
void accesses_prepare(void);

/* These begin and end the listening, and count the open connections. */
void connections_prepare(void);
void connections_close(void);
int connections_count(void);

#endif
