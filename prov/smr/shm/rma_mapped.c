/* SPDX-License-Identifier: BSD-2-Clause */
#include "shm/rma_mapped.h"

#include "mem/atomic_op.h"
#include "shm/hazard.h"
#include "shm/peer_mem.h"

/* The longest range at an offset that is contiguous both there and here. */
struct piece {
	const struct smr_key_ref *ref;
	char *local;
	size_t len;
};

static int piece_at(struct smr_shm_conn *conn,
		    const struct smr_request *request,
		    const struct smr_buf *target, size_t offset,
		    struct piece *piece)
{
	struct iov_list slice;

	if (!smr_buf_slice(target, offset, target->len - offset, &slice,
			   &piece->ref))
		return -FI_EKEYREJECTED;
	if (!(piece->ref->entry->traits & SMR_TRAIT_HEAP))
		return -FI_ENOENT;
	piece->len = slice.iov[0].iov_len;
	return smr_mapping_reach(&conn->link, slice.iov,
				 smr_request_rights(request) & SMR_RIGHT_WRITE,
				 &piece->local);
}

int smr_mapped_prepare(struct smr_shm_conn *conn,
		       const struct smr_request *request,
		       const struct smr_buf *target)
{
	struct piece piece;

	for (size_t done = 0; done < target->len; done += piece.len) {
		int err = piece_at(conn, request, target, done, &piece);

		if (err)
			return smr_key_holds(piece.ref) ? err :
							  -FI_EKEYREJECTED;
		if (request->op == SMR_OP_ATOMIC &&
		    (!smr_atomic_is_native(request->datatype, piece.local) ||
		     piece.len % smr_atomic_width(request->datatype)))
			return -FI_EOPNOTSUPP;
	}
	return target->len ? 0 : -FI_ENOENT;
}

int smr_mapped_atomic(struct smr_shm_conn *conn,
		      const struct smr_request *request,
		      const struct smr_buf *target)
{
	uint8_t operands[SMR_INJECT_MAX], results[SMR_INJECT_MAX];
	struct smr_atomic_args args = {.datatype = request->datatype,
				       .op = request->atomic_op};
	struct piece piece;
	int err = 0;

	iov_gather(operands, &request->payload, 0, request->payload.len,
		   copy_cached);
	for (size_t done = 0; done < target->len && !err; done += piece.len) {
		/* It was mapped a moment ago: only a close can have come. */
		if (piece_at(conn, request, target, done, &piece))
			return FI_EKEYREJECTED;
		args.target = piece.local;
		args.count = piece.len / smr_atomic_width(args.datatype);
		args.operand = operands + done;
		args.compare = operands + target->len + done;
		args.result = results + done;
		smr_hazard_set(conn, piece.ref->entry->number);
		err = smr_hazard_check(conn, piece.ref);
		if (!err)
			smr_atomic_apply(&args);
		smr_hazard_set(conn, 0);
		smr_access_after_write();
	}
	if (!err)
		iov_scatter(&request->result, 0, results, request->result.len,
			    copy_cached);
	return err;
}

/* What is read from the entry is good if the key holds when it is used. */
void smr_mapped_remember(struct smr_shm_conn *conn,
			 const struct smr_request *request,
			 const struct smr_buf *target)
{
	const struct smr_key_ref *ref = &target->spans[0].ref;
	const struct smr_key_entry *entry = ref->entry;
	struct smr_mr_cache mr_cache = {
		.key = request->spans[0].key,
		.base = entry->base,
		.len = entry->len,
		.ref = *ref,
		.number = entry->number,
		.rights = entry->rights,
		.needs_fence = !conn->link.peer.has_fences ||
			       !smr_service_has_fences(),
	};
	struct iovec whole = {(void *) (uintptr_t) entry->ranges[0].addr,
			      mr_cache.len};

	if (entry->count != 1 || !target->spans[0].len ||
	    conn->base.ctx->config.order & SMR_ORDER_AFTER_SEND ||
	    smr_mapping_reach(&conn->link, &whole,
			      mr_cache.rights & SMR_RIGHT_WRITE,
			      &mr_cache.local))
		return;
	conn->mr_cache = mr_cache;
	/* Relaxed: a hint, and the caches themselves are under the lock. */
	atomic_store_explicit(&conn->base.ctx->has_mr_cache, true,
			      memory_order_relaxed);
}
