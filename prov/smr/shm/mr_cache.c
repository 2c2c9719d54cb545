/* SPDX-License-Identifier: BSD-2-Clause */
#include "shm/mr_cache.h"

#include "mem/atomic_op.h"
#include "shm/hazard.h"

struct access {
	fi_addr_t peer;
	struct smr_span span;
	unsigned rights;
	uint64_t flags;
};

/* The connection, if its cache covers the span and nothing must go first. */
static ALWAYS_INLINE struct smr_shm_conn *
find_mr_cache(struct smr_ep_ctx *ctx, const struct access *access,
	      char **target)
{
	struct smr_conn *fast = smr_fast_conn(ctx, access->peer);
	struct smr_shm_conn *conn;
	const struct smr_mr_cache *mr_cache;
	uint64_t offset;

	if (unlikely(!fast || fast->accesses || fast->fenced ||
		     access->flags & ~SMR_PLAIN_ACCESS_FLAGS ||
		     access->span.len > ctx->config.inject_size ||
		     (ctx->tx_cq && !smr_cqueue_has_room(ctx->tx_cq))))
		return NULL;
	conn = smr_shm_conn_of(fast);
	mr_cache = &conn->mr_cache;
	offset = access->span.addr - mr_cache->base;
	if (unlikely(mr_cache->key != access->span.key ||
		     (mr_cache->rights & access->rights) != access->rights ||
		     offset >= mr_cache->len ||
		     access->span.len > mr_cache->len - offset ||
		     smr_target_counts(conn, mr_cache->ref.entry)))
		return NULL;
	*target = mr_cache->local + offset;
	return conn;
}

/* smr_hazard_check(), for a link that is known to have been open. */
static ALWAYS_INLINE bool is_still_open(struct smr_shm_conn *conn)
{
	struct smr_channel *out = conn->link.out.channel;

	/* A close of the key or the link fences everywhere, on our behalf. */
	atomic_signal_fence(memory_order_seq_cst);
	if (unlikely(conn->mr_cache.needs_fence))
		full_fence();
	/* Acquire, as in smr_link_state(). */
	return !smr_liveness_ended(conn->link.liveness) &&
	       !(smr_rx_flags_load(out) & SMR_RX_FLAG_CLOSED) &&
	       atomic_load_explicit(&out->channel_id, memory_order_acquire) ==
		       conn->link.peer.channel_id &&
	       smr_key_holds(&conn->mr_cache.ref);
}

/* After true, the caller writes and then clears the hazard. */
static ALWAYS_INLINE bool begin_write(struct smr_shm_conn *conn)
{
	smr_hazard_set(conn, conn->mr_cache.number);
	if (likely(is_still_open(conn)))
		return true;
	smr_hazard_set(conn, 0);
	return false;
}

static ALWAYS_INLINE void report(struct smr_shm_conn *conn, void *context,
				 uint64_t kind, uint64_t flags)
{
	conn->base.ctx->usage.accesses++;
	conn->shm->usage.direct++;
	smr_tx_comp_write_fast(
		conn->base.ctx,
		(struct smr_tx_comp){.context = context,
				     .kind = kind,
				     .wanted = flags & FI_COMPLETION});
}

static ALWAYS_INLINE struct smr_shm_conn *
find_for_rma(struct smr_ep_ctx *ctx, const struct fi_msg_rma *msg,
	     unsigned rights, uint64_t flags, char **target)
{
	if (unlikely(msg->iov_count != 1 || msg->rma_iov_count != 1 ||
		     !msg->msg_iov ||
		     msg->rma_iov->len < msg->msg_iov->iov_len))
		return NULL;
	return find_mr_cache(
		ctx,
		&(struct access){msg->addr,
				 {msg->rma_iov->addr, msg->msg_iov->iov_len,
				  msg->rma_iov->key},
				 rights,
				 flags},
		target);
}

bool smr_mr_cache_write(struct smr_ep_ctx *ctx, const struct fi_msg_rma *msg,
			uint64_t flags)
{
	struct smr_lock *held = smr_lock(ctx->lock);
	char *target;
	struct smr_shm_conn *conn =
		find_for_rma(ctx, msg, SMR_RIGHT_WRITE, flags, &target);
	bool done = conn && begin_write(conn);

	if (likely(done)) {
		smr_access_put(conn->link.out.channel, copy_word_once, target,
			       msg->msg_iov);
		report(conn, msg->context, FI_RMA | FI_WRITE, flags);
	}
	smr_unlock(held);
	return done;
}

/* While the key is valid, so is our mapping of its segment. */
bool smr_mr_cache_read(struct smr_ep_ctx *ctx, const struct fi_msg_rma *msg,
		       uint64_t flags)
{
	struct smr_lock *held = smr_lock(ctx->lock);
	char *target;
	struct smr_shm_conn *conn =
		find_for_rma(ctx, msg, SMR_RIGHT_READ, flags, &target);
	bool done = conn && smr_key_holds(&conn->mr_cache.ref);

	if (likely(done)) {
		smr_access_get(copy_word_once, target, msg->msg_iov);
		done = is_still_open(conn);
	}
	if (likely(done))
		report(conn, msg->context, FI_RMA | FI_READ, flags);
	smr_unlock(held);
	return done;
}

static ALWAYS_INLINE bool is_one_element(const struct fi_msg_atomic *msg,
					 const struct fi_ioc *compare,
					 const struct fi_ioc *result)
{
	return msg->iov_count == 1 && msg->rma_iov_count == 1 && msg->msg_iov &&
	       msg->msg_iov->count == 1 && msg->rma_iov->count &&
	       (!compare || compare->count) && (!result || result->count == 1);
}

bool smr_mr_cache_fetch_add(struct smr_ep_ctx *ctx,
			    const struct smr_fetch_add *call, uint64_t flags)
{
	struct smr_lock *held = smr_lock(ctx->lock);
	uint64_t word;
	struct access access = {call->peer,
				{call->addr, sizeof(word), call->key},
				SMR_RIGHT_READ | SMR_RIGHT_WRITE,
				flags};
	char *target;
	struct smr_shm_conn *conn = find_mr_cache(ctx, &access, &target);
	bool done = conn && !((uintptr_t) target % sizeof(word)) &&
		    begin_write(conn);

	if (likely(done)) {
		__builtin_memcpy(&word, call->operand, sizeof(word));
		smr_access_around_update();
		/* With the same elsewhere, as in smr_atomic_apply(). */
		word = atomic_fetch_add_explicit((_Atomic uint64_t *) target,
						 word, memory_order_acq_rel);
		smr_access_around_update();
		smr_hazard_set(conn, 0);
		__builtin_memcpy(call->result, &word, sizeof(word));
		report(conn, call->context, FI_ATOMIC | FI_READ, flags);
	}
	smr_unlock(held);
	return done;
}

bool smr_mr_cache_atomic(struct smr_ep_ctx *ctx,
			 const struct fi_msg_atomic *msg,
			 const struct fi_ioc *compare,
			 const struct fi_ioc *result, uint64_t flags)
{
	struct access access = {msg->addr, .flags = flags};
	struct smr_lock *held;
	struct smr_shm_conn *conn;
	char *target;
	bool done;

	if (unlikely(!is_one_element(msg, compare, result)))
		return false;
	access.span = (struct smr_span){msg->rma_iov->addr,
					smr_atomic_width(msg->datatype),
					msg->rma_iov->key};
	access.rights = (result ? SMR_RIGHT_READ : 0) |
			(msg->op == FI_ATOMIC_READ ? 0 : SMR_RIGHT_WRITE);
	held = smr_lock(ctx->lock);
	conn = find_mr_cache(ctx, &access, &target);
	done = conn && smr_atomic_is_native(msg->datatype, target) &&
	       begin_write(conn);
	if (likely(done)) {
		/* A read or a failed comparison is only a load. */
		smr_access_before_read();
		smr_atomic_apply(&(struct smr_atomic_args){
			msg->datatype, msg->op, target, msg->msg_iov->addr,
			compare ? compare->addr : NULL,
			result ? result->addr : NULL, 1});
		smr_access_around_update();
		smr_hazard_set(conn, 0);
		report(conn, msg->context,
		       FI_ATOMIC | (result ? FI_READ : FI_WRITE), flags);
	}
	smr_unlock(held);
	return done;
}
