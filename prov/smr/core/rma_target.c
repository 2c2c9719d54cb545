/* SPDX-License-Identifier: BSD-2-Clause */
#include "core/rma_target.h"

#include "mem/atomic_op.h"
#include "mem/sharing.h"

/* Once for each region that was touched. Needs the pin. */
static void count_in_regions(const struct smr_buf *memory)
{
	for (unsigned i = 0; i < memory->span_count; i++) {
		const struct smr_key_ref *ref = &memory->spans[i].ref;
		unsigned first = 0;

		while (memory->spans[first].ref.entry != ref->entry)
			first++;
		if (first == i && smr_key_holds(ref))
			smr_rma_count_change(ref->entry);
	}
}

void smr_rma_report(struct smr_conn *conn, const struct smr_rma *rma,
		    const struct smr_buf *target)
{
	struct smr_ep_ctx *ctx = conn->ctx;

	if (rma->has_data) {
		union smr_completion completion = {
			.entry = {.flags = (rma->op == SMR_OP_ATOMIC ?
						    FI_ATOMIC :
						    FI_RMA) |
					   (rma->fetches ? FI_REMOTE_READ :
							   FI_REMOTE_WRITE) |
					   FI_REMOTE_CQ_DATA,
				  .len = rma->len,
				  .data = rma->data},
			.source = FI_ADDR_NOTAVAIL,
		};

		if (ctx->config.reports_source)
			smr_map_source(&ctx->map, conn->source,
				       &completion.source);
		smr_cqueue_append(ctx->rx_cq, &completion, 1);
	}
	if (smr_rma_modifies(rma))
		count_in_regions(target);
	smr_rma_count(ctx, rma->fetches);
}

bool smr_rma_is_sound_atomic(const struct smr_rma *rma)
{
	unsigned type = rma->datatype, op = rma->atomic_op;
	bool valid =
		rma->fetches ?
			smr_atomic_valid(type, op, SMR_ATOMIC_FETCH) ||
				smr_atomic_valid(type, op, SMR_ATOMIC_COMPARE) :
			smr_atomic_valid(type, op, SMR_ATOMIC_WRITE);

	return valid && rma->len <= SMR_INJECT_MAX &&
	       !(rma->len & (smr_atomic_width(type) - 1));
}

/* Most regions have no shared part at all, which is looked up only once. */
static bool is_shared(struct smr_key_entry *entry, const struct iovec *segment)
{
	/* Relaxed: any thread that looks it up finds the same. */
	uint32_t sharing =
		atomic_load_explicit(&entry->sharing, memory_order_relaxed);
	struct iov_list whole;

	if (sharing == SMR_SHARING_UNKNOWN &&
	    smr_ranges_to_list(&whole, entry->ranges, entry->count)) {
		sharing = SMR_SHARING_NONE;
		for (size_t i = 0; i < whole.count; i++)
			if (smr_range_is_shared(&whole.iov[i]))
				sharing = SMR_SHARING_SOME;
		atomic_store_explicit(&entry->sharing, sharing,
				      memory_order_relaxed);
	}
	return sharing != SMR_SHARING_NONE && smr_range_is_shared(segment);
}

static int refuse_shared_target(void)
{
	SMR_WARN(EP_DATA,
		 "an atomic operation on shared memory needs elements of at "
		 "most 16 bytes, aligned to their size; align them, or use "
		 "private memory\n");
	return FI_EOPNOTSUPP;
}

static int refuse_device_target(void)
{
	SMR_WARN(EP_DATA,
		 "a peer's atomic operation names device memory, which "
		 "takes none; keep the target in host memory\n");
	return FI_EOPNOTSUPP;
}

/*
 * Gives a positive error if an element cannot be updated atomically: because a
 * region's vector splits it, or because that takes a lock which the other
 * processes that have this memory would not see.
 */
static int check_elements(const struct smr_buf *memory, unsigned datatype)
{
	const struct smr_key_ref *ref;
	struct iov_list slice;

	for (size_t done = 0;
	     done < memory->len &&
	     smr_buf_slice(memory, done, memory->len - done, &slice, &ref);
	     done += slice.iov[0].iov_len) {
		if (slice.iov[0].iov_len & (smr_atomic_width(datatype) - 1))
			return FI_EINVAL;
		if (!smr_atomic_is_native(datatype, slice.iov[0].iov_base) &&
		    is_shared(ref->entry, slice.iov))
			return refuse_shared_target();
	}
	return 0;
}

static int update(const struct smr_rma *rma, const struct smr_buf *target,
		  const uint8_t *payload, uint8_t *result)
{
	struct smr_atomic_args args = {.datatype = rma->datatype,
				       .op = rma->atomic_op};
	int width_bits = __builtin_ctzl(smr_atomic_width(args.datatype));
	int err = unlikely(target->device) ?
			  refuse_device_target() :
			  check_elements(target, rma->datatype);
	struct iov_list slice;

	for (size_t done = 0; done < target->len && !err;
	     done += slice.iov[0].iov_len) {
		if (!smr_buf_slice(target, done, target->len - done, &slice,
				   NULL))
			return FI_EKEYREJECTED;
		args.target = slice.iov[0].iov_base;
		args.count = slice.iov[0].iov_len >> width_bits;
		args.operand = payload + done;
		args.compare = payload + target->len + done;
		args.result = rma->fetches ? result + done : NULL;
		smr_atomic_apply(&args);
	}
	return err;
}

int smr_rma_apply(const struct smr_rma *rma, const struct smr_buf *target,
		  const uint8_t *payload, uint8_t *result)
{
	int err = 0;

	if (rma->op == SMR_OP_ATOMIC)
		err = update(rma, target, payload, result);
	else if (rma->op == SMR_OP_WRITE ?
			 !smr_buf_write(target, 0, payload, rma->len) :
			 !smr_buf_read(target, 0, result, rma->len,
				       copy_cached))
		err = smr_buf_error(target);
	if (!err && unlikely(rma->commits) && smr_rma_modifies(rma))
		err = smr_buf_commit(target);
	return err;
}

int smr_rma_open(struct smr_ep_ctx *ctx, const struct smr_rma *rma,
		 const struct smr_span *spans, unsigned count,
		 struct smr_buf *target)
{
	unsigned rights =
		rma->fetches || rma->op == SMR_OP_READ ? SMR_RIGHT_READ : 0;
	int err;

	if (smr_rma_modifies(rma))
		rights |=
			SMR_RIGHT_WRITE | (rma->commits ? SMR_RIGHT_COMMIT : 0);
	err = smr_buf_from_spans(target, ctx->keys, spans, count, rights);
	/* A fenced commit also makes all earlier writes durable. */
	if (!err && unlikely(rma->fenced) && rma->commits)
		err = smr_buf_commit_all(ctx->keys);
	return err;
}
