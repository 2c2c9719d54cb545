/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * An owner that sleeps whenever it has nothing to do gets every message, with
 * no tick to rescue it. A lost wake-up leaves it blocked for good. With
 * SENDERS_FENCE, membarrier() is refused and SMR_RX_FLAG_FENCE is set.
 *
 * holds:
 * holds: SENDERS_FENCE
 * fails: NO_MEMBARRIER
 * fails: NO_LAST_LOOK
 * fails: DRAIN_LATE
 * fails: END_ANY_SLEEP
 * fails: HEAT_ASLEEP
 * fails: SENDERS_FENCE NO_OWNER_FENCE
 * fails: SENDERS_FENCE NO_SENDER_FENCE
 * fails: SENDERS_FENCE FLAGS_REREAD_UNFENCED
 */

#include "bell.pml"

#ifdef SENDERS_FENCE
#define HOT_FLAGS (POLLED | FENCE)
#else
#define HOT_FLAGS POLLED
#endif

bool woken; /* the wake-up socket is readable */
bool unfenced;

/* smr_rx_flags_want_bell(), which leaves its answer in flags. */
inline reconsider()
{
	load(me, RX_FLAGS(me), flags);
	if
	:: flags & FENCE ->
#ifndef NO_SENDER_FENCE
		fence(me);
#endif
		load(me, RX_FLAGS(me), flags)
	:: else ->
#ifdef FLAGS_REREAD_UNFENCED
		load(me, RX_FLAGS(me), flags)
#else
		skip
#endif
	fi
}

inline wake()
{
	load(me, SLEEP, sleep);
	if
	:: sleep ->
		woken = true;
		d_step {
			if
#ifdef END_ANY_SLEEP
			:: true -> memory[SLEEP] = 0
#else
			:: memory[SLEEP] == sleep -> memory[SLEEP] = 0
			:: else
#endif
			fi;
			sleep = 0
		}
	:: else
	fi
}

active [SENDERS] proctype send()
{
	byte me = _pid - CORES, sent, flags, sleep;

	for (sent : 1 .. messages(me)) {
		store(me, QUEUE(me), sent);
		load(me, RX_FLAGS(me), flags);
		if
		:: flags != POLLED -> reconsider()
		:: else
		fi;
		if
		:: !(flags & POLLED) -> ring(me); wake()
		:: else
		fi
	}
}

inline heat(sender)
{
#ifndef HEAT_ASLEEP
	load(OWNER, SLEEP, asleep);
#endif
	if
	:: !asleep ->
		d_step { hot[sender] = true; unfenced = true }
		store(OWNER, RX_FLAGS(sender), HOT_FLAGS)
	:: else -> asleep = 0
	fi
}

inline cool(sender)
{
	if
	:: hot[sender] -> store(OWNER, RX_FLAGS(sender), 0); hot[sender] = false
	:: else
	fi
}

inline stop_all_polling()
{
	cool(0);
	cool(1);
#ifndef NO_OWNER_FENCE
	fence(OWNER);
#endif
	if
	:: unfenced ->
#if !defined(SENDERS_FENCE) && !defined(NO_MEMBARRIER)
		fence_everywhere();
#endif
#ifndef NO_LAST_LOOK
		visit(0);
		visit(1);
#endif
		unfenced = false
	:: else
	fi
}

/* smr_progress_arm() */
inline arm()
{
#ifndef DRAIN_LATE
	d_step { flush(OWNER); woken = false }
#endif
	sleeps++;
	store(OWNER, SLEEP, sleeps);
	stop_all_polling();
	answer_bells();
#ifdef DRAIN_LATE
	woken = false
#endif
}

#define done (received[0] == messages(0) && received[1] == messages(1))

active proctype own()
{
	byte bells, asleep, sleeps;
	bool timed_out;

	do
	:: done -> break
	:: else ->
		if
		:: memory[SUMMARY] -> answer_bells()
		:: skip
		fi;
		arm();
		if
		:: woken || done
		:: !timed_out -> timed_out = true
		:: timeout -> assert(false)
		fi
	od
}
