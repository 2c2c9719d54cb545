/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Direct RMA (shm/wire/access.h). No byte of a region is written after its
 * close has returned, and a put is visible before its completion.
 *
 * The writer either fences or leaves that to the owner's membarrier(). With CMA
 * it may be stopped outside the call, and the owner then vetoes it and goes on.
 *
 * holds:
 * holds: MEMBARRIER
 * holds: CMA
 * fails: NO_WRITER_FENCE
 * fails: NO_OWNER_FENCE
 * fails: MEMBARRIER NO_MEMBARRIER
 * fails: CHECK_FIRST
 * fails: NO_WAIT
 * fails: NO_FENCE_AFTER_PUT
 * fails: CMA NO_VETO
 * fails: CMA VETO_LAST
 * fails: CMA LIFT_LATE
 * fails: CMA NO_LOOK_AT_STATE
 */

#define WRITER 0
#define OWNER 1
#define CORES 2

#define REVOKED 0
#define HAZARD 1
#define VETO 2
#define DATA 3
#define WORDS 4
#define DEPTH 4

#include "tso.pml"

#define REUSED 9

bool stopped, in_call;

inline check()
{
#if !defined(NO_WRITER_FENCE) && !defined(MEMBARRIER)
	fence(WRITER);
#endif
	load(WRITER, REVOKED, refused)
}

/* The kernel reads the vector once, and a stop waits for the call's end. */
inline write_by_cma()
{
#ifdef LIFT_LATE
	store(WRITER, VETO, 0);
#endif
	in_call = true;
	load(WRITER, VETO, refused);
	if
	:: !refused -> store(WRITER, DATA, number)
	:: else
	fi;
	in_call = false
}

active proctype writer() provided (!stopped)
{
	byte number, refused;

	for (number : 1 .. 2) {
		store(WRITER, VETO, 0);
#ifdef CHECK_FIRST
		check();
		store(WRITER, HAZARD, 1);
#else
		store(WRITER, HAZARD, 1);
		check();
#endif
		if
#ifdef CMA
		:: !refused -> write_by_cma()
#else
		:: !refused -> store(WRITER, DATA, number)
#endif
		:: else
		fi;
		store(WRITER, HAZARD, 0);
#ifndef NO_FENCE_AFTER_PUT
		fence(WRITER);
#endif
		/* The completion. */
		assert(refused || memory[DATA] >= number)
	}
}

#ifdef CMA
/* Leaving the processor empties the store buffer. */
active proctype signals()
{
end:	do
	:: d_step { !in_call -> flush(WRITER); stopped = !stopped }
	od
}
#endif

inline veto()
{
#ifndef NO_VETO
	store(OWNER, VETO, 1);
#endif
	fence(OWNER)
}

inline look_at_writer()
{
#if defined(VETO_LAST)
	harmless = stopped;
	veto()
#elif defined(NO_LOOK_AT_STATE)
	veto();
	harmless = true
#elif defined(CMA)
	veto();
	harmless = stopped
#else
	skip
#endif
}

active proctype owner()
{
	byte hazard;
	bool harmless;

	store(OWNER, REVOKED, 1);
#ifndef NO_OWNER_FENCE
	fence(OWNER);
#endif
#if defined(MEMBARRIER) && !defined(NO_MEMBARRIER)
	fence(WRITER);
#endif
#ifndef NO_WAIT
	do
	:: load(OWNER, HAZARD, hazard);
	   if
	   :: hazard && !harmless -> look_at_writer()
	   :: else -> break
	   fi
	od;
#endif
	store(OWNER, DATA, REUSED);
	fence(OWNER);
	/* It may be checked at any later time. */
	assert(memory[DATA] == REUSED)
}
