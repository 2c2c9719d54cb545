/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * An owner that polls, and demotes senders whenever it likes, gets every
 * message. It does so without the tick, as long as no store stays buffered for
 * a whole review period and no sender stops before it rings. STALLS allows
 * both, and then the tick is needed.
 *
 * holds:
 * holds: STALLS
 * fails: STALLS NO_TICK
 * fails: NO_GRACE_PERIOD
 * fails: NO_LAST_LOOK
 * fails: SUMMARY_FIRST
 * fails: CLEAR_LATE
 */

#include "bell.pml"

bool demoted[SENDERS];

inline heat(sender)
{
	d_step { hot[sender] = true; demoted[sender] = false }
	store(OWNER, RX_FLAGS(sender), POLLED)
}

inline demote(sender)
{
	store(OWNER, RX_FLAGS(sender), 0);
	demoted[sender] = true
}

inline stop_polling(sender)
{
#if !defined(STALLS) && !defined(NO_GRACE_PERIOD)
	fence_everywhere(); /* by the passing of time */
#endif
#ifndef NO_LAST_LOOK
	visit(sender);
#endif
	d_step { hot[sender] = false; demoted[sender] = false }
}

active [SENDERS] proctype send()
{
	byte me = _pid - CORES, sent, flags;

	for (sent : 1 .. messages(me)) {
		store(me, QUEUE(me), sent);
		load(me, RX_FLAGS(me), flags);
		if
		:: flags != POLLED -> ring(me)
#ifdef STALLS
		:: true -> break
#endif
		:: flags == POLLED
		fi
	}
}

#define waits(sender) (received[sender] != memory[QUEUE(sender)])

active proctype own()
{
	byte bells;

	do
	:: memory[SUMMARY] -> answer_bells()
	:: hot[0] && waits(0) -> visit(0)
	:: hot[1] && waits(1) -> visit(1)
	:: hot[0] && !demoted[0] -> demote(0)
	:: hot[1] && !demoted[1] -> demote(1)
	:: demoted[0] -> stop_polling(0)
	:: demoted[1] -> stop_polling(1)
	:: timeout -> break
	od;
#if defined(STALLS) && !defined(NO_TICK)
	visit(0);
	visit(1);
#endif
	assert(!waits(0) && !waits(1))
}
