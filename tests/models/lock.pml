/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The lock of core/lock.h admits one thread at a time, loses no update and
 * leaves nobody waiting, while a bias is granted and revoked. Any turn may be
 * the one that completes a streak. With MERGE, the second thread first merges
 * the lock into another one, which it then locks instead.
 *
 * holds:
 * holds: MERGE
 * fails: NO_MEMBARRIER
 * fails: MEMBARRIER_FIRST
 * fails: NO_SECOND_LOOK
 * fails: NO_WAIT
 * fails: NO_RETREAT
 * fails: BIAS_AGAIN
 * fails: MERGE MERGE_KEEPS_BIAS
 */

#define CORES 2
#define TURNS 3

#define LOCKED(lock) (lock)
#define BIAS_HELD(lock) (2 + lock)
#define BIAS_OWNER(lock) (4 + lock)
#define ROOT 6 /* the first lock's merged_into */
#define DATA 7
#define WORDS 8
#define DEPTH 3

#include "tso.pml"

#define SELF (me + 1)

bool was_biased[2];
byte inside, finished;

inline fence_everywhere()
{
#ifndef NO_MEMBARRIER
	fence(me);
	fence(1 - me)
#else
	fence(me)
#endif
}

inline try_lock()
{
	d_step { !memory[LOCKED(root)] -> flush(me); memory[LOCKED(root)] = 1 }
}

inline revoke_bias()
{
	load(me, BIAS_OWNER(root), seen);
	if
	:: seen ->
#ifdef MEMBARRIER_FIRST
		fence_everywhere();
		store(me, BIAS_OWNER(root), 0);
		fence(me);
#else
		store(me, BIAS_OWNER(root), 0);
		fence_everywhere();
#endif
#ifndef NO_WAIT
		!memory[BIAS_HELD(root)];
#endif
		seen = 0
	:: else
	fi
}

inline count_turn()
{
	if
	:: was_biased[root] ->
		revoke_bias();
#ifdef BIAS_AGAIN
		was_biased[root] = false
#endif
	:: !was_biased[root] ->
		was_biased[root] = true;
		store(me, BIAS_OWNER(root), SELF)
	:: !was_biased[root]
	fi
}

/* smr_lock_slow() */
inline take_lock()
{
	do
	:: try_lock(); break
	:: root < memory[ROOT] -> root = 1
	od;
	count_turn();
	held = LOCKED(root)
}

/* smr_lock(), which leaves in held what to unlock. */
inline lock()
{
	load(me, ROOT, root);
	load(me, BIAS_OWNER(root), seen);
	if
	:: seen == SELF ->
		store(me, BIAS_HELD(root), 1);
#ifndef NO_SECOND_LOOK
		load(me, BIAS_OWNER(root), seen);
#endif
		if
		:: seen == SELF -> held = BIAS_HELD(root)
		:: else ->
#ifndef NO_RETREAT
			store(me, BIAS_HELD(root), 0);
#endif
			take_lock()
		fi
	:: else -> take_lock()
	fi
}

/* try_merge(), after which the first lock stays locked. */
inline merge()
{
	try_lock();
#ifndef MERGE_KEEPS_BIAS
	revoke_bias();
#endif
	store(me, ROOT, 1)
}

active [CORES] proctype use()
{
	byte me = _pid - CORES, turn, root, held, seen;

#ifdef MERGE
	if
	:: me -> merge()
	:: else
	fi;
#endif
	for (turn : 1 .. TURNS) {
		lock();
		d_step { inside++; assert(inside == 1) }
		load(me, DATA, seen);
		store(me, DATA, seen + 1);
		d_step { inside--; seen = 0 }
		store(me, held, 0)
	}
	fence(me);
	d_step {
		finished++;
		assert(finished < CORES || memory[DATA] == CORES * TURNS)
	}
}
