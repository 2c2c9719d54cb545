/* SPDX-License-Identifier: BSD-2-Clause */
#include "api/atomic.h"

#include "api/fastpath.h"
#include "api/submit.h"
#include "base/log.h"
#include "mem/atomic_op.h"

struct vector {
	const struct fi_ioc *iov;
	size_t count;
};

struct call {
	enum smr_atomic_kind kind;
	const struct fi_msg_atomic *msg;
	struct vector compare;
	struct vector result;
	uint64_t flags;
};

/* Operands and compare values together fill at most one inject buffer. */
static size_t size_limit(enum smr_atomic_kind kind)
{
	return kind == SMR_ATOMIC_COMPARE ? SMR_INJECT_MAX / 2 : SMR_INJECT_MAX;
}

static int count_limit(enum smr_atomic_kind kind, enum fi_datatype datatype,
		       enum fi_op op, size_t *count)
{
	if (!smr_atomic_valid(datatype, op, kind))
		return -FI_EOPNOTSUPP;
	if (count)
		*count = size_limit(kind) / smr_atomic_width(datatype);
	return 0;
}

/* Clamps the count, so that sums cannot overflow but still exceed the limit. */
static size_t bytes(size_t count, size_t width)
{
	return MIN(count, SMR_INJECT_MAX + 1) * width;
}

static bool take_vector(struct iov_list *list, struct vector vector,
			size_t width)
{
	if (vector.count > SMR_IOV_LIMIT || (vector.count && !vector.iov))
		return false;
	iov_list_empty(list);
	for (size_t i = 0; i < vector.count; i++)
		iov_list_append(list, (struct iovec){vector.iov[i].addr,
						     bytes(vector.iov[i].count,
							   width)});
	return true;
}

/* As with RMA, the target's vector may be the longer. */
static bool take_spans(struct smr_request *request,
		       const struct fi_msg_atomic *msg, size_t width)
{
	size_t left = request->len;

	if (!msg->rma_iov_count || msg->rma_iov_count > SMR_IOV_LIMIT)
		return false;
	request->span_count = (uint8_t) msg->rma_iov_count;
	for (size_t i = 0; i < msg->rma_iov_count; i++) {
		const struct fi_rma_ioc *ioc = &msg->rma_iov[i];

		request->spans[i] = (struct smr_span){
			ioc->addr, MIN(bytes(ioc->count, width), left),
			ioc->key};
		left -= request->spans[i].len;
	}
	return !left;
}

static bool take_vectors(struct smr_request *request, struct iov_list *compare,
			 const struct call *call)
{
	const struct fi_msg_atomic *msg = call->msg;
	size_t width = smr_atomic_width(msg->datatype);
	struct vector operands = {msg->msg_iov, msg->iov_count};

	if (msg->op == FI_ATOMIC_READ)
		operands.count = 0;
	if (!take_vector(&request->payload, operands, width) ||
	    !take_vector(compare, call->compare, width) ||
	    !take_vector(&request->result, call->result, width))
		return false;
	request->len = msg->op == FI_ATOMIC_READ ? request->result.len :
						   request->payload.len;
	if (call->kind != SMR_ATOMIC_WRITE) {
		if (request->result.len < request->len)
			return false;
		request->result.len = request->len;
	}
	return (call->kind != SMR_ATOMIC_COMPARE ||
		compare->len >= request->len) &&
	       take_spans(request, msg, width);
}

static ssize_t submit_with_compare(struct fid_ep *ep,
				   struct smr_request *request,
				   const struct iov_list *compare)
{
	uint8_t packed[SMR_INJECT_MAX];
	size_t len = request->len;

	iov_gather(packed, &request->payload, 0, len, copy_cached);
	iov_gather(packed + len, compare, 0, len, copy_cached);
	iov_list_single(&request->payload, packed, 2 * len);
	request->flags |= FI_INJECT;
	return smr_ep_fid_send(smr_ep_fid_of(ep), request);
}

static bool try_mr_cache(struct fid_ep *ep, const struct call *call)
{
	const struct vector *compare = &call->compare, *result = &call->result;

	if ((call->kind != SMR_ATOMIC_WRITE &&
	     (result->count != 1 || !result->iov)) ||
	    (call->kind == SMR_ATOMIC_COMPARE &&
	     (compare->count != 1 || !compare->iov)))
		return false;
	return smr_mr_cache_atomic(smr_ep_fid_of(ep)->ctx, call->msg,
				   compare->iov, result->iov, call->flags);
}

static bool is_one_element(struct vector vector)
{
	return vector.count == 1 && vector.iov && vector.iov->count == 1 &&
	       vector.iov->addr;
}

static ALWAYS_INLINE bool try_word(struct fid_ep *ep, const struct call *call)
{
	const struct fi_msg_atomic *msg = call->msg;
	bool fetches = call->kind != SMR_ATOMIC_WRITE;
	bool compares = call->kind == SMR_ATOMIC_COMPARE;
	bool reads = msg->op == FI_ATOMIC_READ;

	if (msg->rma_iov_count != 1 || !msg->rma_iov->count ||
	    (!reads &&
	     !is_one_element((struct vector){msg->msg_iov, msg->iov_count})) ||
	    (fetches && !is_one_element(call->result)) ||
	    (compares && !is_one_element(call->compare)))
		return false;
	return smr_ep_fid_try_word(
		smr_ep_fid_of(ep),
		&(struct smr_rma_word){
			.op = SMR_OP_ATOMIC,
			.datatype = msg->datatype,
			.atomic_op = msg->op,
			.peer = msg->addr,
			.span = {msg->rma_iov->addr,
				 smr_atomic_width(msg->datatype),
				 msg->rma_iov->key},
			.operand = reads ? NULL : msg->msg_iov->addr,
			.compare = compares ? call->compare.iov->addr : NULL,
			.result = fetches ? call->result.iov->addr : NULL,
			.context = msg->context,
			.flags = call->flags});
}

static ssize_t submit(struct fid_ep *ep, const struct call *call)
{
	const struct fi_msg_atomic *msg = call->msg;
	struct smr_request request;
	struct iov_list compare;

	if (unlikely(!smr_atomic_valid(msg->datatype, msg->op, call->kind))) {
		SMR_WARN(EP_DATA,
			 "this call has no operation %d on datatype %d; ask "
			 "fi_query_atomic\n",
			 msg->op, msg->datatype);
		return -FI_EOPNOTSUPP;
	}
	if ((smr_has_mr_cache(ep) && try_mr_cache(ep, call)) ||
	    try_word(ep, call))
		return 0;
	smr_request_init(
		&request, SMR_OP_ATOMIC,
		FI_ATOMIC |
			(call->kind == SMR_ATOMIC_WRITE ? FI_WRITE : FI_READ),
		call->flags);
	request.addr = msg->addr;
	request.context = msg->context;
	request.data = msg->data;
	request.datatype = msg->datatype;
	request.atomic_op = msg->op;
	if (unlikely(!take_vectors(&request, &compare, call))) {
		SMR_WARN(EP_DATA,
			 "an atomic's vectors have at most %d pieces, and each "
			 "must cover the operands\n",
			 SMR_IOV_LIMIT);
		return -FI_EINVAL;
	}
	if (unlikely(request.len > size_limit(call->kind))) {
		SMR_WARN(EP_DATA, "too many elements; fi_query_atomic gives "
				  "the most that one call takes\n");
		return -FI_EMSGSIZE;
	}
	if (call->kind == SMR_ATOMIC_COMPARE)
		return submit_with_compare(ep, &request, &compare);
	return smr_ep_fid_send(smr_ep_fid_of(ep), &request);
}

/* The arguments of a call with one span at the target. */
struct target {
	fi_addr_t peer;
	uint64_t addr;
	uint64_t key;
	enum fi_datatype datatype;
	enum fi_op op;
	void *context;
};

static ssize_t submit_to(struct fid_ep *ep, struct vector operands,
			 const struct target *target, struct call call)
{
	struct fi_rma_ioc span = {target->addr, SIZE_MAX, target->key};
	struct fi_msg_atomic msg = {.msg_iov = operands.iov,
				    .iov_count = operands.count,
				    .addr = target->peer,
				    .rma_iov = &span,
				    .rma_iov_count = 1,
				    .datatype = target->datatype,
				    .op = target->op,
				    .context = target->context};

	call.msg = &msg;
	return submit(ep, &call);
}

#define TARGET(op_context) \
	(&(struct target){peer, addr, key, datatype, op, (op_context)})
#define IOC(buffer) (&(struct fi_ioc){(void *) (buffer), count})

static uint64_t defaults(struct fid_ep *ep)
{
	return smr_default_flags(&smr_ep_fid_of(ep)->tx);
}

static ssize_t submit_msg(struct fid_ep *ep, struct call call)
{
	call.flags |= smr_ep_fid_of(ep)->tx.forced;
	return submit(ep, &call);
}

static ssize_t atomic_writemsg(struct fid_ep *ep,
			       const struct fi_msg_atomic *msg, uint64_t flags)
{
	return submit_msg(ep,
			  (struct call){SMR_ATOMIC_WRITE, msg, .flags = flags});
}

static ssize_t atomic_writev(struct fid_ep *ep, const struct fi_ioc *iov,
			     void **desc, size_t count, fi_addr_t peer,
			     uint64_t addr, uint64_t key,
			     enum fi_datatype datatype, enum fi_op op,
			     void *context)
{
	return submit_to(
		ep, (struct vector){iov, count}, TARGET(context),
		(struct call){SMR_ATOMIC_WRITE, .flags = defaults(ep)});
}

static ssize_t atomic_write(struct fid_ep *ep, const void *buf, size_t count,
			    void *desc, fi_addr_t peer, uint64_t addr,
			    uint64_t key, enum fi_datatype datatype,
			    enum fi_op op, void *context)
{
	return atomic_writev(ep, IOC(buf), NULL, 1, peer, addr, key, datatype,
			     op, context);
}

static ssize_t atomic_inject(struct fid_ep *ep, const void *buf, size_t count,
			     fi_addr_t peer, uint64_t addr, uint64_t key,
			     enum fi_datatype datatype, enum fi_op op)
{
	return submit_to(ep, (struct vector){IOC(buf), 1}, TARGET(NULL),
			 (struct call){SMR_ATOMIC_WRITE, .flags = FI_INJECT});
}

static ssize_t atomic_fetchmsg(struct fid_ep *ep,
			       const struct fi_msg_atomic *msg,
			       struct fi_ioc *results, void **result_desc,
			       size_t result_count, uint64_t flags)
{
	return submit_msg(ep, (struct call){SMR_ATOMIC_FETCH, msg,
					    .result = {results, result_count},
					    .flags = flags});
}

static ssize_t atomic_fetchv(struct fid_ep *ep, const struct fi_ioc *iov,
			     void **desc, size_t count, struct fi_ioc *results,
			     void **result_desc, size_t result_count,
			     fi_addr_t peer, uint64_t addr, uint64_t key,
			     enum fi_datatype datatype, enum fi_op op,
			     void *context)
{
	return submit_to(ep, (struct vector){iov, count}, TARGET(context),
			 (struct call){SMR_ATOMIC_FETCH,
				       .result = {results, result_count},
				       .flags = defaults(ep)});
}

static ssize_t atomic_fetch(struct fid_ep *ep, const void *buf, size_t count,
			    void *desc, void *result, void *result_desc,
			    fi_addr_t peer, uint64_t addr, uint64_t key,
			    enum fi_datatype datatype, enum fi_op op,
			    void *context)
{
	if (smr_has_mr_cache(ep) && count == 1 && op == FI_SUM &&
	    (datatype == FI_UINT64 || datatype == FI_INT64) &&
	    smr_mr_cache_fetch_add(smr_ep_fid_of(ep)->ctx,
				   &(struct smr_fetch_add){peer, addr, key, buf,
							   result, context},
				   defaults(ep)))
		return 0;
	return atomic_fetchv(ep, IOC(buf), NULL, 1, IOC(result), NULL, 1, peer,
			     addr, key, datatype, op, context);
}

static ssize_t atomic_comparemsg(struct fid_ep *ep,
				 const struct fi_msg_atomic *msg,
				 const struct fi_ioc *compares,
				 void **compare_desc, size_t compare_count,
				 struct fi_ioc *results, void **result_desc,
				 size_t result_count, uint64_t flags)
{
	return submit_msg(ep, (struct call){SMR_ATOMIC_COMPARE,
					    msg,
					    {compares, compare_count},
					    {results, result_count},
					    flags});
}

static ssize_t
atomic_comparev(struct fid_ep *ep, const struct fi_ioc *iov, void **desc,
		size_t count, const struct fi_ioc *compares,
		void **compare_desc, size_t compare_count,
		struct fi_ioc *results, void **result_desc, size_t result_count,
		fi_addr_t peer, uint64_t addr, uint64_t key,
		enum fi_datatype datatype, enum fi_op op, void *context)
{
	return submit_to(ep, (struct vector){iov, count}, TARGET(context),
			 (struct call){SMR_ATOMIC_COMPARE,
				       NULL,
				       {compares, compare_count},
				       {results, result_count},
				       defaults(ep)});
}

static ssize_t atomic_compare(struct fid_ep *ep, const void *buf, size_t count,
			      void *desc, const void *compare,
			      void *compare_desc, void *result,
			      void *result_desc, fi_addr_t peer, uint64_t addr,
			      uint64_t key, enum fi_datatype datatype,
			      enum fi_op op, void *context)
{
	return atomic_comparev(ep, IOC(buf), NULL, 1, IOC(compare), NULL, 1,
			       IOC(result), NULL, 1, peer, addr, key, datatype,
			       op, context);
}

static int atomic_writevalid(struct fid_ep *ep, enum fi_datatype datatype,
			     enum fi_op op, size_t *count)
{
	return count_limit(SMR_ATOMIC_WRITE, datatype, op, count);
}

static int atomic_fetchvalid(struct fid_ep *ep, enum fi_datatype datatype,
			     enum fi_op op, size_t *count)
{
	return count_limit(SMR_ATOMIC_FETCH, datatype, op, count);
}

static int atomic_comparevalid(struct fid_ep *ep, enum fi_datatype datatype,
			       enum fi_op op, size_t *count)
{
	return count_limit(SMR_ATOMIC_COMPARE, datatype, op, count);
}

int smr_query_atomic(struct fid_domain *domain, enum fi_datatype datatype,
		     enum fi_op op, struct fi_atomic_attr *attr, uint64_t flags)
{
	enum smr_atomic_kind kind = SMR_ATOMIC_WRITE;
	int err;

	if (flags == FI_FETCH_ATOMIC)
		kind = SMR_ATOMIC_FETCH;
	else if (flags == FI_COMPARE_ATOMIC)
		kind = SMR_ATOMIC_COMPARE;
	else if (flags)
		return flags & FI_TAGGED ? -FI_EOPNOTSUPP : -FI_EBADFLAGS;
	err = count_limit(kind, datatype, op, attr ? &attr->count : NULL);
	if (!err && attr)
		attr->size = smr_atomic_width(datatype);
	return err;
}

struct fi_ops_atomic smr_atomic_ops = {
	.size = sizeof(struct fi_ops_atomic),
	.write = atomic_write,
	.writev = atomic_writev,
	.writemsg = atomic_writemsg,
	.inject = atomic_inject,
	.readwrite = atomic_fetch,
	.readwritev = atomic_fetchv,
	.readwritemsg = atomic_fetchmsg,
	.compwrite = atomic_compare,
	.compwritev = atomic_comparev,
	.compwritemsg = atomic_comparemsg,
	.writevalid = atomic_writevalid,
	.readwritevalid = atomic_fetchvalid,
	.compwritevalid = atomic_comparevalid,
};
