/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * x86 memory. A store waits in its core's buffer, in order, for any length of
 * time; only that core sees it there. A fence or a locked instruction empties
 * the buffer. The model that includes this defines CORES, WORDS and DEPTH.
 */

typedef Buffer {
	byte count;
	byte word[DEPTH];
	byte value[DEPTH]
}

byte memory[WORDS];
Buffer buffer[CORES];
hidden byte at_;

inline commit(core)
{
	memory[buffer[core].word[0]] = buffer[core].value[0];
	for (at_ : 1 .. DEPTH - 1) {
		buffer[core].word[at_ - 1] = buffer[core].word[at_];
		buffer[core].value[at_ - 1] = buffer[core].value[at_]
	}
	buffer[core].word[DEPTH - 1] = 0;
	buffer[core].value[DEPTH - 1] = 0;
	buffer[core].count--
}

/* For use inside a d_step. */
inline flush(core)
{
	do
	:: buffer[core].count -> commit(core)
	:: else -> break
	od;
	skip
}

inline store(core, to, stored)
{
	d_step {
		if
		:: buffer[core].count == DEPTH -> commit(core)
		:: else
		fi;
		buffer[core].word[buffer[core].count] = to;
		buffer[core].value[buffer[core].count] = stored;
		buffer[core].count++
	}
}

inline load(core, from, loaded)
{
	d_step {
		loaded = memory[from];
		for (at_ : 1 .. buffer[core].count) {
			if
			:: buffer[core].word[at_ - 1] == from ->
				loaded = buffer[core].value[at_ - 1]
			:: else
			fi
		}
		skip
	}
}

inline fence(core)
{
	d_step { flush(core) }
}

inline fetch_or(core, to, bits)
{
	d_step { flush(core); memory[to] = memory[to] | bits }
}

inline take(core, from, taken)
{
	d_step { flush(core); taken = memory[from]; memory[from] = 0 }
}

active [CORES] proctype drain()
{
end:	do
	:: d_step { buffer[_pid].count -> commit(_pid) }
	od
}
