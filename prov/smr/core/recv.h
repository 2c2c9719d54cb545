/* SPDX-License-Identifier: BSD-2-Clause */
/* Posted receives, from their posting to their completion. */
#ifndef SMR_CORE_RECV_H
#define SMR_CORE_RECV_H

#include "core/ep_ctx.h"
#include "core/peer_map.h"
#include "mem/iov.h"

struct smr_sender;

/* Among a receive's flags: a tick has found it the oldest in its queue. */
#define SMR_RECV_SEEN FI_MORE

struct smr_recv {
	struct smr_match_entry match; /* its source is a struct smr_peer */
	size_t fast_limit; /* shorter messages may take the fast path */
	void *context;
	uint64_t flags;
	struct iov_list buffer;
	struct smr_ep_ctx *ctx; /* that it was posted on */

	/* Of an FI_MULTI_RECV buffer. */
	size_t used;
	unsigned fills; /* messages that are on their way into it */
	bool spent;	/* it takes no more */
	int error;	/* to report when it is released */
};

struct smr_recv_request {
	uint8_t op;
	uint64_t flags; /* with FI_COMPLETION if success is to be reported */
	fi_addr_t addr;
	void *context;
	uint64_t tag;
	uint64_t ignore;
	struct iov_list buffer;
};

/* What a completion says of a message. */
struct smr_envelope {
	struct smr_ep_ctx *ctx; /* that it came to */
	struct smr_peer *source;
	uint64_t tag;
	uint64_t data;
	size_t len;
	struct smr_sender *sender; /* if it counts towards a position... */
	uint64_t sequence;	   /* ...under this number */
	uint8_t op;
	bool has_data;
};

/* The part of a receive's buffer that one message gets. */
struct smr_placement {
	struct smr_recv *recv;
	size_t offset;
	size_t len;
};

static inline uint64_t smr_recv_kind(uint8_t op)
{
	return FI_RECV | (op == SMR_OP_TAGGED ? FI_TAGGED : FI_MSG);
}

/* False if no posted receive has this context. */
bool smr_recv_cancel(struct smr_ep_ctx *ctx, void *context);

void smr_recv_fail_from(struct smr_ep_ctx *ctx, struct smr_peer *source,
			int err);

/* Leaves the receives of a shared srx to its other contexts. */
void smr_recv_fail_all(struct smr_ep_ctx *ctx, int err);

/* Sends all receives down the slow path, the posted ones included. */
void smr_recv_disable_fastpath(struct smr_ep_ctx *ctx);

/* Reports a receive that was accepted, but then could not be posted. */
void smr_recv_refuse(struct smr_ep_ctx *ctx,
		     const struct smr_recv_request *request, int err);

/* Reports a peek or a discard. The envelope is NULL if nothing was found. */
void smr_recv_report_peek(struct smr_ep_ctx *ctx,
			  const struct smr_recv_request *request,
			  const struct smr_envelope *envelope);

/* Reports that a sender cannot replay from this journal. */
void smr_recv_report_lost(struct smr_ep_ctx *ctx, uint64_t journal, int err);

/* Contacts a peer that receives wait for, which is how we see its death. */
void smr_recv_watch_source(struct smr_ep_ctx *ctx, struct smr_peer *peer);

/* Gives a message its place, and takes the receive off the queue if spent. */
struct smr_placement smr_recv_place(struct smr_recv *recv,
				    const struct smr_envelope *envelope);

/* Reports a placed message. A short placement becomes FI_ETRUNC. */
void smr_recv_finish(const struct smr_placement *placement,
		     const struct smr_envelope *envelope, int err);

/* Copies a placed message's payload, and reports it. */
void smr_recv_fill(const struct smr_placement *placement,
		   const struct smr_envelope *envelope, const void *payload);

/* Places, copies and reports a message whose payload is at hand. */
void smr_recv_deliver(struct smr_recv *recv,
		      const struct smr_envelope *envelope, const void *payload);

static ALWAYS_INLINE void smr_recv_enqueue(struct smr_recv_queue *queue,
					   struct smr_recv *recv,
					   struct smr_peer *source)
{
	recv->match.source = source;
	if (source)
		source->recvs++;
	smr_recv_queue_add(queue, &recv->match);
}

/* If that was the peer's last reference, the next tick frees it. */
static ALWAYS_INLINE void smr_recv_dequeue(struct smr_recv_queue *queue,
					   struct smr_recv *recv)
{
	if (recv->match.source)
		((struct smr_peer *) recv->match.source)->recvs--;
	smr_recv_queue_remove(queue, &recv->match);
}

/* Fills in the completion of a receive whose fast_limit allows that. */
static ALWAYS_INLINE void
smr_recv_describe_fast(union smr_completion *done, const struct smr_recv *recv,
		       struct fi_cq_tagged_entry entry)
{
	entry.op_context = recv->context;
	done->entry = entry;
	done->source = FI_ADDR_NOTAVAIL;
	done->error = 0;
}

struct smr_fast_recv {
	uint8_t op;
	void *buf;
	size_t len;
	fi_addr_t addr;
	uint64_t tag;
	uint64_t ignore;
	void *context;
};

/*
 * Posts a receive for one buffer with FI_COMPLETION alone, when no message
 * waits. False if smr_recv_post() must do it.
 */
static ALWAYS_INLINE bool smr_recv_fast(struct smr_ep_ctx *ctx,
					struct smr_fast_recv request)
{
	struct smr_srx *srx = ctx->srx;
	struct smr_peer *source = NULL;
	struct smr_recv *recv;

	if (unlikely(!ctx->plain_recvs ||
		     !smr_msg_queue_empty(&srx->unexpected[request.op])))
		return false;
	if (request.addr != FI_ADDR_UNSPEC && ctx->config.directed &&
	    unlikely(!(source = smr_map_cached(&ctx->map, request.addr))))
		return false;
	recv = bufpool_try(&srx->recvs);
	if (unlikely(!recv))
		return false;
	recv->match.tag = request.tag;
	recv->match.ignore = request.ignore;
	recv->fast_limit = request.len + 1;
	recv->context = request.context;
	recv->flags = FI_COMPLETION;
	recv->ctx = ctx;
	iov_list_single(&recv->buffer, request.buf, request.len);
	smr_recv_enqueue(&srx->posted[request.op], recv, source);
	return true;
}

#endif
