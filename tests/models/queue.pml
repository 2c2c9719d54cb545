/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The command queue of shm/wire/ring.c, running for ever: laps of any length,
 * growth, payload that forges stamps, and positions that wrap around. Every
 * command arrives once, in order and whole, and neither end gets stuck.
 *
 * holds:
 * fails: STAMP_FIRST
 * fails: CREDIT_FIRST
 * fails: NO_SCRUBBING
 * fails: NO_CLEARING
 * fails: NO_SPARE_SLOT
 */

#define SLOTS 5
#define POSITIONS (3 * SLOTS)
#define wrapped(p) (((p) + 2 * POSITIONS) % POSITIONS)
#define next_lap(p) wrapped((p) - (p) % SLOTS + SLOTS)

#define CORES 2
#define PRODUCER 0
#define CONSUMER 1

#define STAMP(p) ((p) % SLOTS)
#define BODY(p) (SLOTS + (p) % SLOTS)
#define HEAD (2 * SLOTS)
#define WORDS (HEAD + 1)
#define DEPTH 3

#include "tso.pml"

/* A body holds its position and one of these. The last two take two slots. */
#define WRAP 1
#define SHORT 2
#define LONG 3
#define FORGED 4
#define body(p, kind) (8 * (p) + kind)
#define slots(kind) (1 + (kind >= LONG))
#define payload(p, kind) (wrapped(p + SLOTS + 2) + 100 * (kind != FORGED))

#ifdef NO_SPARE_SLOT
#define room (SLOTS - wrapped(pos - head))
#else
#define room (SLOTS - 1 - wrapped(pos - head))
#endif
#define to_end (last - pos % SLOTS)

inline await_room(count)
{
	if
	:: room >= count
	:: else ->
		do
		:: d_step { memory[HEAD] != head -> head = memory[HEAD] };
			if
			:: room >= count -> break
			:: else
			fi
		od
	fi
}

inline wrap()
{
	await_room(to_end);
#ifndef NO_CLEARING
	if
	:: to_end -> store(PRODUCER, last, 0)
	:: else
	fi;
#endif
	store(PRODUCER, BODY(pos), body(pos, WRAP));
	store(PRODUCER, STAMP(pos), wrapped(pos + 1));
	pos = next_lap(pos)
}

inline scrub()
{
	d_step {
		if
		:: kind == FORGED -> scrub_end = payload(pos, kind) + 1
		:: else
		fi
	}
	if
	:: scrub_end ->
		store(PRODUCER, STAMP(pos + slots(kind)), 0);
		d_step {
			if
			:: wrapped(scrub_end - 2 - pos - slots(kind)) >= SLOTS ->
				scrub_end = 0
			:: else
			fi
		}
	:: else
	fi
}

active proctype producer()
{
	byte pos, head, kind, last = SLOTS - 3;
	byte scrub_end; /* one more than in the code, and 0 if not scrubbing */

	do
	::	if
		:: kind = SHORT
		:: kind = LONG
		:: kind = FORGED
		fi;
		do
		:: slots(kind) > to_end && last < SLOTS - 2 -> last++
		:: slots(kind) > to_end -> wrap()
		:: else -> break
		od;
		await_room(slots(kind));
#ifdef STAMP_FIRST
		store(PRODUCER, STAMP(pos), wrapped(pos + 1));
#endif
		store(PRODUCER, BODY(pos), body(pos, kind));
		if
		:: kind >= LONG ->
			store(PRODUCER, STAMP(pos + 1), payload(pos, kind))
		:: else
		fi;
#ifndef NO_SCRUBBING
		scrub();
#endif
		store(PRODUCER, STAMP(pos), wrapped(pos + 1));
		d_step { pos = wrapped(pos + slots(kind)); kind = 0 }
	od
}

/* It writes none of the words that it reads, so it reads memory itself. */
active proctype consumer()
{
	byte pos, kind;

	do
	:: memory[STAMP(pos)] == wrapped(pos + 1) ->
#ifdef CREDIT_FIRST
		store(CONSUMER, HEAD, wrapped(pos + 2));
#endif
		/* Clearing the body exposes a command that is taken twice. */
		d_step {
			kind = memory[BODY(pos)] % 8;
			assert(kind && memory[BODY(pos)] == body(pos, kind));
			memory[BODY(pos)] = 0
		}
		d_step {
			assert(kind < LONG ||
			       memory[STAMP(pos + 1)] == payload(pos, kind));
			pos = (kind == WRAP -> next_lap(pos) : pos + slots(kind));
			kind = 0
		}
		store(CONSUMER, HEAD, pos)
	od
}
