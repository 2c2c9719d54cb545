/* SPDX-License-Identifier: BSD-2-Clause */
#include "core/trigger.h"

#include <stdlib.h>

#include "core/post.h"
#include "core/send.h"
#include "util/fork_mutex.h"

/* Locks every counter's list, and every context's list of what is due. */
DEFINE_FORK_MUTEX(queues)

struct trigger {
	struct dlist queued; /* on its counter, and then on its context */
	struct dlist entry;  /* among all of its context's */
	struct smr_ep_ctx *ctx;
	struct smr_threshold threshold; /* without a counter once it is due */
	uint64_t direction;
	union {
		struct smr_request send;
		struct smr_recv_request recv;
	};
	uint8_t payload[]; /* of an injected send */
};

static struct trigger *queued_at(struct dlist *link)
{
	return owner_of(link, struct trigger, queued);
}

static void announce_lowest(struct smr_counter *counter)
{
	struct dlist *list = &counter->triggers;
	uint64_t lowest =
		dlist_empty(list) ? 0 : queued_at(list->next)->threshold.value;

	/* Sequentially consistent, with smr_counter_reached(). */
	atomic_store_explicit(&counter->threshold, lowest,
			      memory_order_seq_cst);
}

static void release_up_to(struct smr_counter *counter, uint64_t value)
{
	dlist_foreach(&counter->triggers, struct trigger, trigger, queued) {
		if (trigger->threshold.value > value)
			break;
		trigger->threshold.counter = NULL;
		dlist_remove(&trigger->queued);
		dlist_append(&trigger->ctx->due_triggers, &trigger->queued);
		if (trigger->ctx->state == SMR_EP_CTX_OPEN)
			smr_ep_ctx_wake(trigger->ctx, false);
	}
	announce_lowest(counter);
}

static void release(struct smr_counter *counter, uint64_t value)
{
	queues_lock();
	release_up_to(counter, value);
	queues_unlock();
}

void smr_counter_init(struct smr_counter *counter)
{
	dlist_init(&counter->triggers);
	counter->release = release;
}

bool smr_counter_has_triggers(struct smr_counter *counter)
{
	bool has;

	queues_lock();
	has = !dlist_empty(&counter->triggers);
	queues_unlock();
	return has;
}

/* Equal thresholds stay in the order of their posting. */
static void arm(struct trigger *trigger, struct smr_ep_ctx *ctx,
		struct smr_threshold threshold)
{
	struct smr_counter *counter = threshold.counter;
	struct dlist *after = &counter->triggers;

	trigger->ctx = ctx;
	trigger->threshold = threshold;
	dlist_append(&ctx->triggers, &trigger->entry);
	queues_lock();
	while (after->prev != &counter->triggers &&
	       queued_at(after->prev)->threshold.value > threshold.value)
		after = after->prev;
	dlist_append(after, &trigger->queued);
	announce_lowest(counter);
	/* Sequentially consistent, with smr_counter_reached(). */
	release_up_to(counter, atomic_load_explicit(&counter->value,
						    memory_order_seq_cst));
	queues_unlock();
	smr_triggers_fire(ctx);
}

int smr_trigger_send(struct smr_ep_ctx *ctx, struct smr_threshold threshold,
		     const struct smr_request *request)
{
	struct trigger *trigger =
		malloc(sizeof(*trigger) + smr_request_injected(request));

	if (!trigger)
		return smr_out_of_memory("a triggered operation");
	trigger->direction = FI_TRANSMIT;
	smr_request_keep(&trigger->send, trigger->payload, request);
	arm(trigger, ctx, threshold);
	return 0;
}

int smr_trigger_recv(struct smr_ep_ctx *ctx, struct smr_threshold threshold,
		     const struct smr_recv_request *request)
{
	struct trigger *trigger = malloc(sizeof(*trigger));

	if (!trigger)
		return smr_out_of_memory("a triggered operation");
	trigger->direction = FI_RECV;
	trigger->recv = *request;
	arm(trigger, ctx, threshold);
	return 0;
}

static void finish(struct trigger *trigger, int err)
{
	queues_lock();
	dlist_remove(&trigger->queued);
	if (trigger->threshold.counter)
		announce_lowest(trigger->threshold.counter);
	queues_unlock();
	dlist_remove(&trigger->entry);
	if (err && trigger->direction == FI_TRANSMIT) {
		struct smr_tx_comp tx_comp = smr_tx_comp_for(&trigger->send);

		smr_tx_comp_write(trigger->ctx, &tx_comp, err);
	} else if (err) {
		smr_recv_refuse(trigger->ctx, &trigger->recv, err);
	}
	free(trigger);
}

static struct trigger *first_due(struct smr_ep_ctx *ctx)
{
	struct trigger *trigger = NULL;

	if (dlist_empty(&ctx->triggers))
		return NULL;
	queues_lock();
	if (!dlist_empty(&ctx->due_triggers))
		trigger = queued_at(ctx->due_triggers.next);
	queues_unlock();
	return trigger;
}

static int post(struct smr_ep_ctx *ctx, const struct trigger *trigger)
{
	if (trigger->direction == FI_RECV)
		return smr_recv_post(ctx, &trigger->recv);
	return smr_send_dgram_drop(ctx, &trigger->send,
				   smr_send_or_hold(ctx, &trigger->send));
}

bool smr_triggers_are_due(struct smr_ep_ctx *ctx)
{
	return first_due(ctx);
}

bool smr_triggers_fire(struct smr_ep_ctx *ctx)
{
	struct trigger *trigger;
	bool moved = false;

	while ((trigger = first_due(ctx))) {
		int err = post(ctx, trigger);

		if (err == -FI_EAGAIN)
			break;
		finish(trigger, -err);
		moved = true;
	}
	return moved;
}

static void *context_of(const struct trigger *trigger)
{
	return trigger->direction == FI_TRANSMIT ? trigger->send.context :
						   trigger->recv.context;
}

bool smr_trigger_cancel(struct smr_ep_ctx *ctx, void *context)
{
	dlist_foreach(&ctx->triggers, struct trigger, trigger, entry) {
		if (context_of(trigger) == context) {
			finish(trigger, FI_ECANCELED);
			return true;
		}
	}
	return false;
}

void smr_triggers_cancel_all(struct smr_ep_ctx *ctx, uint64_t directions)
{
	dlist_foreach(&ctx->triggers, struct trigger, trigger, entry)
		if (trigger->direction & directions)
			finish(trigger, FI_ECANCELED);
}
