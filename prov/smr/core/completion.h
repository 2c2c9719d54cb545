/* SPDX-License-Identifier: BSD-2-Clause */
/* Where finished operations are recorded: queues and counters. */
#ifndef SMR_CORE_COMPLETION_H
#define SMR_CORE_COMPLETION_H

#include <assert.h>
#include <rdma/fi_eq.h>
#include <stdatomic.h>
#include <stdbool.h>

#include "base/name.h"
#include "util/list.h"

/* Each has its own descriptor, so that neither drains the other's wake-up. */
enum smr_sleeper {
	SMR_SLEEPER_INSIDE,  /* one of our blocking calls */
	SMR_SLEEPER_OUTSIDE, /* the application, after fi_trywait */
	SMR_SLEEPER_COUNT,
};

/* Wakes the threads that sleep on a queue or counter. */
struct smr_signal {
	_Atomic uint8_t armed;	    /* a bit for each kind of sleeper */
	int fds[SMR_SLEEPER_COUNT]; /* eventfds; -1 until such a one waits */
};

void smr_signal_fire(struct smr_signal *signal);

static inline bool smr_signal_is_armed(struct smr_signal *signal)
{
	/* Sequentially consistent, with smr_signal_arm(). */
	return atomic_load_explicit(&signal->armed, memory_order_seq_cst);
}

/* Call after making the change that a sleeper waits for. */
static inline void smr_signal_raise(struct smr_signal *signal)
{
	if (unlikely(smr_signal_is_armed(signal)))
		smr_signal_fire(signal);
}

/* Call before the sleeper's last check of its condition. */
void smr_signal_arm(struct smr_signal *signal, enum smr_sleeper sleeper);

/* Each of libfabric's entry formats is a prefix of the tagged one. */
union smr_completion {
	struct {
		struct fi_cq_tagged_entry entry;
		union {
			fi_addr_t source;
			size_t overflow; /* of an error */
		};
		int error;
	};
	struct smr_name unknown_source; /* follows an FI_EADDRNOTAVAIL */
};

/* A growing ring, under the lock of the endpoints that write it. */
struct smr_cqueue {
	union smr_completion *ring;
	uint32_t mask;
	uint32_t head;
	uint32_t tail;
	uint32_t stop; /* entries before this need no growth and no signal */
	bool overrun;
	bool has_break;
	struct smr_signal signal;
};

int smr_cqueue_init(struct smr_cqueue *queue);
void smr_cqueue_destroy(struct smr_cqueue *queue);

/* False if memory has run out and the ring is nearly full. */
bool smr_cqueue_make_room(struct smr_cqueue *queue);

static ALWAYS_INLINE bool smr_cqueue_has_room(const struct smr_cqueue *queue)
{
	return queue->tail != queue->stop;
}

static ALWAYS_INLINE uint32_t smr_cqueue_room(const struct smr_cqueue *queue)
{
	return queue->stop - queue->tail;
}

/* An entry within that room, which counts once tail has passed it. */
static ALWAYS_INLINE union smr_completion *
smr_cqueue_at(const struct smr_cqueue *queue, uint32_t offset)
{
	return &queue->ring[(queue->tail + offset) & queue->mask];
}

/* The entry to fill in, after smr_cqueue_has_room() said yes. */
static ALWAYS_INLINE union smr_completion *
smr_cqueue_next(struct smr_cqueue *queue)
{
	return &queue->ring[queue->tail++ & queue->mask];
}

/* Adds a bare success entry. The queue must have room. */
static ALWAYS_INLINE void smr_cqueue_add_plain(struct smr_cqueue *queue,
					       void *context, uint64_t flags)
{
	union smr_completion *done = smr_cqueue_next(queue);
	/* One store, from which the reader's wide load can be served. */
	uint64_t __attribute__((vector_size(16)))
	start = {(uintptr_t) context, flags};

	static_assert(offsetof(struct fi_cq_tagged_entry, flags) ==
			      sizeof(uint64_t),
		      "the first two fields are written as one");
	done->entry = (struct fi_cq_tagged_entry){0};
	__builtin_memcpy(&done->entry, &start, sizeof(start));
	done->source = FI_ADDR_NOTAVAIL;
	done->error = 0;
}

/* Appends count entries, all or none. A NULL queue takes anything. */
void smr_cqueue_append(struct smr_cqueue *queue,
		       const union smr_completion *entries, uint32_t count);

/* In the error field: a marker at which one read gives -FI_EAGAIN. */
#define SMR_CQ_BREAK (-1)

/* Does nothing if the queue has one already. */
void smr_cqueue_add_break(struct smr_cqueue *queue);

/* Takes the first entry if it is a break. The queue is not empty. */
bool smr_cqueue_take_break(struct smr_cqueue *queue);

/* Moves the entry with this context, if there is one, before all others. */
void smr_cqueue_put_first(struct smr_cqueue *queue, void *context);

static inline bool smr_cqueue_empty(const struct smr_cqueue *queue)
{
	return queue->head == queue->tail;
}

static inline union smr_completion *smr_cqueue_first(struct smr_cqueue *queue)
{
	return &queue->ring[queue->head & queue->mask];
}

/* Makes the next entry raise the signal, which the caller has armed. */
static inline void smr_cqueue_watch(struct smr_cqueue *queue)
{
	queue->stop = queue->tail;
}

struct smr_counter {
	_Atomic uint64_t value;
	_Atomic uint64_t errors;
	struct smr_signal signal;
	_Atomic uint64_t threshold; /* the lowest of its triggers, or 0 */
	struct dlist triggers;	    /* by threshold */
	/* Hands over the triggers that this value has reached. */
	void (*release)(struct smr_counter *counter, uint64_t value);
};

/* Call after the value changes. True if that has released triggers. */
static inline bool smr_counter_reached(struct smr_counter *counter)
{
	/* Both sequentially consistent, with the arming of a trigger. */
	uint64_t value, threshold = atomic_load_explicit(&counter->threshold,
							 memory_order_seq_cst);

	if (likely(!threshold))
		return false;
	value = atomic_load_explicit(&counter->value, memory_order_seq_cst);
	if (value >= threshold)
		counter->release(counter, value);
	return value >= threshold;
}

/* Counts an operation that ended with err. A NULL counter takes anything. */
static inline void smr_counter_count(struct smr_counter *counter, int err)
{
	if (!counter)
		return;
	/* Sequentially consistent, with smr_signal_arm(); releases the data. */
	atomic_fetch_add_explicit(err ? &counter->errors : &counter->value, 1,
				  memory_order_seq_cst);
	smr_counter_reached(counter);
	smr_signal_raise(&counter->signal);
}

#endif
