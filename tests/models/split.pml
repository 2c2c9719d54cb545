/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Split copies (shm/wire/copy_chunk.h). Two chunks are offered in turn through
 * one struct smr_copy_chunk. Each is written once, by one side, before the
 * receive completes, even if the sender's write fails. After a close has
 * returned, nothing is written.
 *
 * holds:
 * holds: CLOSE
 * fails: TAKE_WITHOUT_SWAP
 * fails: TAKE_BACK_WITHOUT_SWAP
 * fails: OFFER_BEFORE_DESCRIBING
 * fails: DONE_BEFORE_WRITING
 * fails: NO_READ_AFTER_FAILURE
 * fails: CLOSE NO_REVOKE
 * fails: CLOSE NO_WAIT
 */

#define SENDER 0
#define OWNER 1
#define CORES 2

#define STATE 0
#define OFFSET 1
#define CHUNK(number) (2 + number)
#define WORDS 4
#define DEPTH 3

#include "tso.pml"

#define FREE 0
#define OFFERED 1
#define TAKEN 2
#define DONE 3
#define FAILED 4

byte writes[2];
bool returned; /* the buffer is the application's again */

inline swap(core, state, won)
{
	d_step {
		flush(core);
		won = memory[STATE] == OFFERED;
		memory[STATE] = (won -> state : memory[STATE])
	}
}

inline test_and_store(core, state, won)
{
	load(core, STATE, won);
	won = won == OFFERED;
	if
	:: won -> store(core, STATE, state)
	:: else
	fi
}

inline write_chunk(core, number)
{
	d_step { assert(!returned && !writes[number]); writes[number]++ }
	store(core, CHUNK(number), 1)
}

active proctype sender()
{
	byte taken, chunk;

	do
#ifdef TAKE_WITHOUT_SWAP
	:: test_and_store(SENDER, TAKEN, taken);
#else
	:: swap(SENDER, TAKEN, taken);
#endif
	   if
	   :: taken ->
		load(SENDER, OFFSET, chunk);
#ifdef DONE_BEFORE_WRITING
		store(SENDER, STATE, DONE);
		write_chunk(SENDER, chunk)
#else
		write_chunk(SENDER, chunk);
		store(SENDER, STATE, DONE)
#endif
	   :: taken -> store(SENDER, STATE, FAILED)
	   :: else
	   fi
	od
}

inline take_back()
{
#ifdef TAKE_BACK_WITHOUT_SWAP
	test_and_store(OWNER, FREE, mine)
#else
	swap(OWNER, FREE, mine)
#endif
}

inline offer()
{
#ifdef OFFER_BEFORE_DESCRIBING
	store(OWNER, STATE, OFFERED);
	store(OWNER, OFFSET, number)
#else
	store(OWNER, OFFSET, number);
	store(OWNER, STATE, OFFERED)
#endif
}

inline collect()
{
	do
	:: load(OWNER, STATE, state);
	   if
	   :: state == DONE -> break
#ifdef NO_READ_AFTER_FAILURE
	   :: state == FAILED -> break
#else
	   :: state == FAILED -> write_chunk(OWNER, number); break
#endif
	   :: else
	   fi
	:: take_back();
	   if
	   :: mine -> write_chunk(OWNER, number); break
	   :: else
	   fi
	od
}

inline close()
{
#ifndef NO_REVOKE
	take_back();
#endif
#ifndef NO_WAIT
	do
	:: load(OWNER, STATE, state);
	   if
	   :: state != TAKEN -> break
	   :: else
	   fi
	od;
#endif
	skip
}

active proctype owner()
{
	byte number, state, mine, first, second;

	for (number : 0 .. 1) {
		offer();
		if
#ifdef CLOSE
		:: close(); goto closed
#endif
		:: collect()
		fi
	}
	load(OWNER, CHUNK(0), first);
	load(OWNER, CHUNK(1), second);
	assert(first && second);
closed:
	returned = true
}
