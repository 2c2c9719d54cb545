/* SPDX-License-Identifier: BSD-2-Clause */
#include "core/completion.h"

#include <stdlib.h>

#include "base/fd.h"
#include "base/log.h"

#define FIRST_CAPACITY 128u

void smr_signal_fire(struct smr_signal *signal)
{
	/* Acquire, from smr_signal_arm(): the descriptor. */
	unsigned armed = atomic_exchange_explicit(&signal->armed, 0,
						  memory_order_acquire);

	for (int sleeper = 0; sleeper < SMR_SLEEPER_COUNT; sleeper++)
		if (armed & 1U << sleeper)
			smr_eventfd_raise(signal->fds[sleeper]);
}

void smr_signal_arm(struct smr_signal *signal, enum smr_sleeper sleeper)
{
	smr_eventfd_clear(signal->fds[sleeper]);
	/* Sequentially consistent, with smr_signal_raise(). */
	atomic_fetch_or_explicit(&signal->armed, 1U << sleeper,
				 memory_order_seq_cst);
}

static union smr_completion *allocate(uint32_t capacity)
{
	return aligned_alloc(CACHE_LINE,
			     capacity * sizeof(union smr_completion));
}

int smr_cqueue_init(struct smr_cqueue *queue)
{
	*queue = (struct smr_cqueue){
		.ring = allocate(FIRST_CAPACITY),
		.mask = FIRST_CAPACITY - 1,
		.signal.fds = {-1, -1},
	};
	return queue->ring ? 0 : -FI_ENOMEM;
}

void smr_cqueue_destroy(struct smr_cqueue *queue)
{
	free(queue->ring);
}

static bool grow(struct smr_cqueue *queue)
{
	uint32_t capacity = 2 * (queue->mask + 1);
	union smr_completion *ring = capacity ? allocate(capacity) : NULL;

	if (!ring)
		return false;
	for (uint32_t at = queue->head; at != queue->tail; at++)
		ring[at & (capacity - 1)] = queue->ring[at & queue->mask];
	free(queue->ring);
	queue->ring = ring;
	queue->mask = capacity - 1;
	return true;
}

/* Growing early leaves a reserve for operations that are already under way. */
static uint32_t high_water(const struct smr_cqueue *queue)
{
	return (queue->mask + 1) / 4 * 3;
}

bool smr_cqueue_make_room(struct smr_cqueue *queue)
{
	return queue->tail - queue->head < high_water(queue) || grow(queue);
}

static void report_overrun(struct smr_cqueue *queue)
{
	if (!queue->overrun)
		SMR_WARN(CQ, "a completion queue cannot grow: %s\n",
			 smr_explain(FI_ENOMEM));
	queue->overrun = true;
}

void smr_cqueue_append(struct smr_cqueue *queue,
		       const union smr_completion *entries, uint32_t count)
{
	if (!queue)
		return;
	if (likely(queue->stop - queue->tail >= count)) {
		while (count--)
			*smr_cqueue_next(queue) = *entries++;
		return;
	}
	smr_cqueue_make_room(queue);
	if (queue->tail - queue->head + count > queue->mask + 1)
		report_overrun(queue);
	else
		while (count--)
			*smr_cqueue_next(queue) = *entries++;
	queue->stop =
		queue->head + MAX(high_water(queue), queue->tail - queue->head);
	smr_signal_raise(&queue->signal);
}

void smr_cqueue_put_first(struct smr_cqueue *queue, void *context)
{
	union smr_completion *ring = queue->ring, found;
	uint32_t at = queue->head, mask = queue->mask;

	while (at != queue->tail && ring[at & mask].entry.op_context != context)
		at++;
	/* The name that follows such an error must stay with it. */
	if (at == queue->tail || ring[at & mask].error == FI_EADDRNOTAVAIL)
		return;
	found = ring[at & mask];
	for (; at != queue->head; at--)
		ring[at & mask] = ring[(at - 1) & mask];
	ring[at & mask] = found;
}

void smr_cqueue_add_break(struct smr_cqueue *queue)
{
	uint32_t before = queue->tail;

	if (queue->has_break)
		return;
	smr_cqueue_append(queue, &(union smr_completion){.error = SMR_CQ_BREAK},
			  1);
	queue->has_break = queue->tail != before;
}

bool smr_cqueue_take_break(struct smr_cqueue *queue)
{
	if (smr_cqueue_first(queue)->error != SMR_CQ_BREAK)
		return false;
	queue->head++;
	queue->has_break = false;
	return true;
}
