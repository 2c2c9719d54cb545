/* SPDX-License-Identifier: BSD-2-Clause */
#include "core/mpich.h"

#include "base/settings.h"
#include "core/idle.h"

/* From the top: unused bits, protocol bits, a gap for the context, the tag. */
#define TAG_BITS UINT64_C(0x000000007fffffff)
#define PROTOCOL_BITS UINT64_C(0x00ff000000000000)

/* The lowest bit of the context. */
#define COLLECTIVE_BIT (TAG_BITS + 1)

/* MPICH takes in one message of its own after each miss. */
#define MISSES 16

bool smr_mpich_owns_tag_format(uint64_t format)
{
	return smr_settings.mpich_workarounds && format & PROTOCOL_BITS &&
	       (format & ~PROTOCOL_BITS) == TAG_BITS;
}

bool smr_mpich_hides_from_peek(struct smr_message *message,
			       const struct smr_match_entry *wanted)
{
	if (wanted->source || !(wanted->tag & COLLECTIVE_BIT) ||
	    message->misses == MISSES)
		return false;
	message->misses++;
	return true;
}

/* With RMA or atomics open, MPICH is waiting for those, and polls only us. */
void smr_mpich_note_flush(struct smr_ep_ctx *ctx)
{
	if (ctx->config.serves_mpich && ctx->rx_cq &&
	    ctx->ops_open == ctx->sends_open)
		smr_cqueue_add_break(ctx->rx_cq);
}

void smr_mpich_finish_receive(struct smr_ep_ctx *ctx, void *context)
{
	struct smr_lock *held = smr_lock(ctx->lock);

	while (smr_messages_are_filling(ctx, context)) {
		smr_ep_ctx_progress(ctx);
		smr_unlock(held);
		smr_idle_pause();
		held = smr_lock(ctx->lock);
	}
	if (ctx->rx_cq)
		smr_cqueue_put_first(ctx->rx_cq, context);
	smr_unlock(held);
}
