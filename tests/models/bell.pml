/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What the models of shm/wire/doorbell.h share: two senders, whose queues are
 * counts of published messages, and the owner's steps from shm/poll.c.
 */

#define SENDERS 2
#define OWNER SENDERS
#define CORES (SENDERS + 1)

#define QUEUE(sender) (sender)
#define RX_FLAGS(sender) (SENDERS + sender)
#define BELLS (2 * SENDERS)
#define SUMMARY (BELLS + 1)
#define SLEEP (BELLS + 2)
#define WORDS (BELLS + 3)
#define DEPTH 3

#include "tso.pml"

#define POLLED 1
#define FENCE 2

/* The first sends two messages, so that it can find its channel polled. */
#define messages(sender) (2 - (sender))

byte received[SENDERS];
bool hot[SENDERS];

inline ring(sender)
{
#ifdef SUMMARY_FIRST
	fetch_or(sender, SUMMARY, 1);
	fetch_or(sender, BELLS, 1 << sender)
#else
	fetch_or(sender, BELLS, 1 << sender);
	fetch_or(sender, SUMMARY, 1)
#endif
}

inline visit(sender)
{
	received[sender] = memory[QUEUE(sender)]
}

/* The including model defines heat(). */
inline answer_channel(sender)
{
	if
	:: bells & 1 << sender -> heat(sender); visit(sender)
	:: else
	fi
}

inline answer_bells()
{
	take(OWNER, SUMMARY, bells);
	if
	:: bells ->
#ifdef CLEAR_LATE
		load(OWNER, BELLS, bells);
		answer_channel(0);
		answer_channel(1);
		store(OWNER, BELLS, 0);
#else
		take(OWNER, BELLS, bells);
		answer_channel(0);
		answer_channel(1);
#endif
		bells = 0
	:: else
	fi
}

/* In every thread, in any order; each passes a fence at some moment. */
inline fence_everywhere()
{
	fence(OWNER);
	fence(0);
	fence(1)
}
