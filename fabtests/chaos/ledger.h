/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef CHAOS_LEDGER_H
#define CHAOS_LEDGER_H

/*
 * The model of the chaos test: who lives, and every message that was sent. It
 * lies in shared memory, outlives the workers, and is sound after a kill at any
 * instruction. Its atomics are sequentially consistent.
 */
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#define LOAD(word) atomic_load_explicit(&(word), memory_order_seq_cst)
#define STORE(word, v) atomic_store_explicit(&(word), v, memory_order_seq_cst)
#define ADD(word, v) atomic_fetch_add_explicit(&(word), v, memory_order_seq_cst)

/*
 * A seat is a name, held by one incarnation after another. Across hosts, each
 * incarnation has an address of its own instead, which it puts in the ledger.
 * What it sent may then arrive after its successor's messages, or never.
 */
#define SEATS 5

/* No two incarnations that are this far apart are in play at once. */
#define GENERATIONS 8

/* A seat's phase is its incarnation * STAGES + its stage, and only grows. */
enum stage {
	STARTING, /* the last incarnation has gone entirely */
	UP,
	ENDING, /* it may go at any moment */
	STAGES,
};

enum order {
	CARRY_ON,
	CLOSE_AND_EXIT,
	JUST_EXIT,
};

struct seat {
	atomic_uint phase;
	atomic_uint published; /* 1 + the last incarnation to give an address */
	char addresses[GENERATIONS][64];
	atomic_int order;
	atomic_bool forking;
	atomic_uint hushed;  /* the last calm in which its operations ended */
	atomic_uint settled; /* the last in which it received all it was due */
};

/* How messages are received. Those of one kind match in the order sent. */
enum kind {
	UNTAGGED,
	WILDCARD,
	DIRECTED,
	CLAIMED,
	FLOODED, /* come by the thousand, and are left waiting */
	KINDS,
};

enum fate {
	POSTING,
	POSTED,
	SUCCEEDED,
	FAILED,
};

struct record {
	atomic_int fate;
	uint32_t len;
	unsigned sender; /* its incarnation */
	unsigned first;	 /* the receiver's, before the message was posted... */
	unsigned last;	 /* ...and after */
};

#define STREAM_RECORDS 8192

/* The messages of one kind from one seat to another. */
struct stream {
	atomic_uint head; /* those before it are accounted for */
	atomic_uint tail;
	struct record records[STREAM_RECORDS];
};

enum tally {
	MESSAGES,
	BYTES,
	FLOODS,
	ACCESSES,
	ERRORS,
	FORKS,
	REMOVALS,
	CONNECTIONS,
	CUT_CONNECTIONS,
	TALLIES,
};

struct ledger {
	uint64_t seed;
	bool fences;
	atomic_uint accesses[SEATS][SEATS]; /* that succeeded, [from][to] */
	atomic_uint calm; /* odd during a calm, in which nobody dies */
	atomic_ullong tallies[TALLIES];
	struct seat seats[SEATS];
	struct stream streams[SEATS][SEATS][KINDS]; /* [from][to] */
};

extern struct ledger *ledger;

static inline unsigned phase_of(int seat)
{
	return LOAD(ledger->seats[seat].phase);
}

static inline unsigned incarnation_of(int seat)
{
	return phase_of(seat) / STAGES;
}

static inline bool may_have_ended(int seat, unsigned incarnation)
{
	return phase_of(seat) >= incarnation * STAGES + ENDING;
}

/* Whether a seat has been up ever since it was in that phase. */
static inline bool stayed_up(int seat, unsigned phase)
{
	return phase % STAGES == UP && phase_of(seat) == phase;
}

#endif
