/* SPDX-License-Identifier: BSD-2-Clause */
#include "shm/rma_word.h"

#include <string.h>

#include "core/rma_target.h"
#include "mem/atomic_op.h"
#include "shm/op.h"
#include "shm/rma_direct.h"
#include "shm/send.h"

#define WORD sizeof(uint64_t)
#define AWAITED (SMR_SLOT_DETAIL | SMR_SLOT_ACK)

/* What smr_command_write() makes of an access with one span. */
struct body {
	struct smr_detail detail;
	uint64_t addr;
	uint8_t payload[2 * WORD];
};

static_assert(sizeof(struct body) == SMR_SLOT_BODY, "a word takes one slot");

static bool is_word(uint64_t len)
{
	return len && len <= WORD;
}

static struct smr_shm_conn *find_conn(struct smr_ep_ctx *ctx,
				      const struct smr_rma_word *word)
{
	struct smr_shm_conn *conn;

	if (!is_word(word->span.len) ||
	    WORD > MIN(ctx->config.inject_size, smr_settings.inline_size))
		return NULL;
	conn = smr_send_fast_conn(ctx, word->peer);
	if (unlikely(!conn || smr_direct_may_map(conn) ||
		     conn->base.accesses >= SMR_RESPONSES_TO_ACCESSES ||
		     smr_ep_ctx_tx_is_full(ctx) ||
		     (ctx->tx_cq && !smr_cqueue_has_room(ctx->tx_cq))))
		return NULL;
	return conn;
}

static void publish(struct smr_shm_conn *conn, const struct smr_rma_word *word,
		    uint32_t id)
{
	struct smr_slot *slot = smr_producer_slot(&conn->tx.ring);
	struct body *body = (struct body *) slot->body;
	size_t len = word->span.len;
	size_t payload = (!!word->operand + !!word->compare) * len;

	if (word->operand)
		copy_small(body->payload, word->operand, len);
	if (word->compare)
		copy_small(body->payload + len, word->compare, len);
	body->detail = (struct smr_detail){.id = id,
					   .spans = 1,
					   .datatype = word->datatype,
					   .atomic_op = word->atomic_op,
					   .len = len};
	body->addr = word->span.addr;
	slot->op = word->op;
	slot->flags = AWAITED | (word->result ? SMR_SLOT_FETCH : 0);
	slot->size = (uint16_t) (offsetof(struct body, payload) + payload);
	slot->tag = word->span.key;
	smr_producer_publish_one(&conn->tx.ring, slot);
	smr_link_notify(&conn->link);
}

static void launch(struct smr_shm_conn *conn, const struct smr_rma_word *word,
		   struct smr_op *op)
{
	struct smr_request request;

	smr_request_init(&request, word->op,
			 (word->op == SMR_OP_ATOMIC ? FI_ATOMIC : FI_RMA) |
				 (word->result ? FI_READ : FI_WRITE),
			 word->flags);
	request.context = word->context;
	request.len = word->span.len;
	if (word->result)
		iov_list_single(&request.result, word->result, request.len);
	smr_op_init(op, conn, &request);
	smr_op_launch(op);
	conn->base.ctx->usage.accesses++;
}

bool smr_rma_word_send(struct smr_ep_ctx *ctx, const struct smr_rma_word *word)
{
	struct smr_lock *held = smr_lock(ctx->lock);
	struct smr_shm_conn *conn = find_conn(ctx, word);
	struct smr_op *op = conn ? bufpool_try(&conn->shm->ops) : NULL;

	if (likely(op)) {
		publish(conn, word,
			(uint32_t) bufpool_index(&conn->shm->ops, op));
		launch(conn, word, op);
	}
	smr_unlock(held);
	return op;
}

/* A command, copied out of its slot. */
struct access {
	uint8_t op;
	bool fetches;
	bool modifies;
	uint64_t key;
	struct body body;
};

/* How many operands follow a valid atomic, or -1 for an invalid one. */
static int atomic_operands(const struct access *access)
{
	const struct smr_detail *detail = &access->body.detail;
	unsigned type = detail->datatype, op = detail->atomic_op;

	if (smr_atomic_width(type) != detail->len)
		return -1;
	if (smr_atomic_valid(type, op,
			     access->fetches ? SMR_ATOMIC_FETCH :
					       SMR_ATOMIC_WRITE))
		return op != FI_ATOMIC_READ;
	return access->fetches &&
			       smr_atomic_valid(type, op, SMR_ATOMIC_COMPARE) ?
		       2 :
		       -1;
}

static bool read_access(struct smr_slot *slot, struct access *access)
{
	unsigned flags = slot->flags, size = slot->size;
	const struct smr_detail *detail = &access->body.detail;
	int operands = -1;

	if ((flags & ~SMR_SLOT_FETCH) != AWAITED)
		return false;
	access->op = slot->op;
	access->key = slot->tag;
	memcpy(&access->body, slot->body, sizeof(access->body));
	/* Keeps the compiler from reading those again after the checks. */
	atomic_signal_fence(memory_order_seq_cst);
	if (detail->spans != 1 || !is_word(detail->len))
		return false;
	access->fetches = flags & SMR_SLOT_FETCH;
	if (access->op == SMR_OP_ATOMIC)
		operands = atomic_operands(access);
	else if (access->op == (access->fetches ? SMR_OP_READ : SMR_OP_WRITE))
		operands = !access->fetches;
	access->modifies = operands > 0;
	return operands >= 0 &&
	       size == offsetof(struct body, payload) + operands * detail->len;
}

static void *target_of(const struct access *access,
		       const struct smr_key_entry *entry)
{
	return (void *) (uintptr_t) (entry->ranges[0].addr +
				     (access->body.addr - entry->base));
}

/* Needs the pin. NULL unless one buffer is registered, and suits the access. */
static const struct smr_key_entry *find_entry(const struct smr_keys *keys,
					      const struct access *access)
{
	struct smr_span span = {access->body.addr, access->body.detail.len,
				access->key};
	unsigned rights = (access->fetches ? SMR_RIGHT_READ : 0) |
			  (access->modifies ? SMR_RIGHT_WRITE : 0);
	struct smr_key_ref ref;

	if (!keys || !smr_keys_find(keys, span.key, &ref) ||
	    !smr_key_allows(ref.entry, &span, rights) ||
	    ref.entry->count != 1 || smr_key_device(ref.entry))
		return NULL;
	if (access->op == SMR_OP_ATOMIC &&
	    (uintptr_t) target_of(access, ref.entry) & (span.len - 1))
		return NULL;
	return ref.entry;
}

/* Gives what the access fetches. */
static uint64_t apply(const struct access *access,
		      const struct smr_key_entry *entry)
{
	const struct body *body = &access->body;
	size_t len = body->detail.len;
	void *target = target_of(access, entry);
	uint64_t result = 0;

	if (access->op == SMR_OP_WRITE)
		copy_word_once(target, body->payload, len);
	else if (access->op == SMR_OP_READ)
		copy_word_once(&result, target, len);
	else
		smr_atomic_apply(&(struct smr_atomic_args){
			body->detail.datatype, body->detail.atomic_op, target,
			body->payload, body->payload + len,
			access->fetches ? &result : NULL, 1});
	return result;
}

bool smr_rma_word_serve(struct smr_shm_conn *conn, struct smr_slot *slot)
{
	struct smr_ep_ctx *ctx = conn->base.ctx;
	const struct smr_key_entry *entry;
	struct access access;

	if (conn->damaged || !read_access(slot, &access))
		return false;
	smr_pin(&ctx->pin);
	entry = find_entry(ctx->keys, &access);
	if (likely(entry)) {
		smr_shm_respond(conn, smr_resp_for(access.body.detail.id, 0,
						   apply(&access, entry)));
		if (access.modifies)
			smr_rma_count_change(entry);
		smr_rma_count(ctx, access.fetches);
		conn->rx.ring.pos++;
	}
	smr_unpin(&ctx->pin);
	return entry;
}
