/* SPDX-License-Identifier: BSD-2-Clause */
/* The cases of smr_hmem, by file. */
#ifndef FT_HMEM_CASES_H
#define FT_HMEM_CASES_H

#include "buffer.h"

enum {
	SENDER,
	RECEIVER
};

/* More than the pinned buffer of a staged transfer holds. */
#define HUGE_LEN ((size_t) 800001)

/* transfers.c */
void messages(void);
void every_call(void);
void mixed_vectors(void);
void multi_recv(void);
void rma(void);
void rma_with_heap(void);
void deep_window(void);
void flood(void);
void idle_sender(void);
void sleepers(void);
void triggered(void);
void journaled(void);
void fenced(void);
void shared_receive_context(void);
void to_itself(void);
void threads(void);

/* ipc.c */
void handle_is_cached(void);
void address_is_reused(void);
void cache_is_bounded(void);
void handle_is_open_already(void);
void completes_after_copy(void);
void falls_back_to_pinned(void);
void other_allocations(void);
void two_gpus(void);
void handle_rests(void);

/* failures.c */
void sender_is_killed(void);
void receiver_is_killed(void);
void sender_stalls(void);
void sender_closes(void);
void region_closes(void);
void copy_fails(void);
void rma_copy_fails(void);

/* refusals.c */
void registrations(void);
void too_many_devices(void);
void open_mpi_is_refused(void);
void without_hmem(void);
void atomics(void);
void cuda_forbidden(void);
void no_driver(void);
void memory_faults(void);

#endif
