/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef CHAOS_MONKEY_H
#define CHAOS_MONKEY_H

/*
 * The monkey is the parent of the workers. It kills, stops and restarts them,
 * and uses no endpoint itself. It leaves seat 0 alone, where leaks add up.
 */
#include <sys/types.h>

#include "ledger.h"

enum ending {
	BY_SIGKILL,
	BY_CLOSE,
	BY_EXIT,
};

/*
 * Fills all seats. FT_SEED seeds every choice, though not the timing. With
 * fences, a stopped worker may hold up what the others do among themselves.
 */
void monkey_begin(bool fences);

/* Has a last calm, closes all seats, and prints what was done. */
void monkey_end(void);

unsigned monkey_pick(unsigned choices);
pid_t monkey_pid(int seat);
unsigned monkey_kills(void);

/* A doomed worker may die without notice. */
void monkey_fill(int seat, bool doomed);
void monkey_vacate(int seat, enum ending ending);

/* Asks a worker to end, and leaves the rest to monkey_notices(). */
void monkey_order(int seat, enum order order);

/* Whether the worker has stopped or ended; the status is waitpid's. */
bool monkey_notices(int seat, int *status);

/* Sleeps, and fails if a worker has. */
void monkey_pause(double ms);

/* Waits until every operation has ended and every message is accounted for. */
void monkey_calm(void);

/* Does one random thing to a random worker. */
void monkey_strike(void);

#endif
