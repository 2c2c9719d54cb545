/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A stand-in for libcuda.so.1, with two GPUs. It tests smr's logic, not a GPU.
 *
 * Its device memory faults when the processor touches it, and a new allocation
 * takes the lowest free address. An asynchronous copy moves nothing until it is
 * waited for, or has been polled several times. Where NVIDIA's documentation
 * names an error, it gives that; for a call that breaks a rule, it aborts.
 *
 * One rule is not enforced: that an allocation is not freed while another
 * process has it open. No cache of handles can keep it; see fi_smr_hmem(7).
 */
#ifndef FT_STANDIN_H
#define FT_STANDIN_H

#include <stdbool.h>

/* Exported as cuda_standin. Use it only while no other thread calls CUDA. */
struct standin {
	/* A test sets these. */
	bool holds_copies;    /* polling ends none, though waiting still does */
	bool repeats_handles; /* a new allocation gets its predecessor's handle
			       */
	bool fails_opens;
	bool fails_pinning;
	bool fails_events;
	int copies_to_failure; /* if not 0, the copy that makes it 0 fails */

	/* So far. */
	long calls;
	long opens;
	long copies;	   /* asynchronous ones */
	long pinned_bytes; /* copied from or to pinned memory */

	/* Now. */
	long pending; /* copies */
	long mappings;
	long objects; /* streams, events and pinned buffers */
};

#endif
