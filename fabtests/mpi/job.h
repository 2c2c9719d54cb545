/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef FABTESTS_MPI_JOB_H
#define FABTESTS_MPI_JOB_H

#include <mpi.h>
#include <stdbool.h>
#include <stddef.h>

/* Ends the whole job unless the condition holds. */
#define require(condition) \
	((condition) ? (void) 0 : job_fail(__FILE__, __LINE__, #condition))

#define JOB_MAX_RANKS 64
#define JOB_SIZE_COUNT 14

/* Ascending lengths that fall on both sides of each change of protocol. */
extern const int job_sizes[JOB_SIZE_COUNT];

/* The ranks form a ring: this one sends to job_next and hears job_previous. */
extern int job_rank, job_ranks, job_next, job_previous;

void job_start(int thread_level);
/* Prints how many bytes from other ranks were verified; main's result. */
int job_finish(void);
_Noreturn void job_fail(const char *file, int line, const char *condition);

/* Returns zeroed memory. */
void *job_alloc(size_t size);
/* Adds to the bytes that must have come through the transport. */
void job_count_verified(size_t size);

/* A payload's bytes depend on their offset, their author and a label. */
void payload_fill(void *buf, int size, int author, int label);
void payload_verify(const void *buf, int size, int author, int label);
/* Returns this rank's payload, in memory for the caller to free. */
void *payload_new(int size, int label);

/* An outgoing message that owns its payload, whose label is its tag. */
struct message {
	MPI_Request request;
	void *payload;
};

void message_start(struct message *message, int size, int dest, int tag);
void message_finish(struct message *message);
/* Receives from the source and verifies length and payload. */
void message_expect(int size, int source, int tag);

void status_verify(const MPI_Status *status, int size, int source, int tag);

#endif
