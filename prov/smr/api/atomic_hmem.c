/* SPDX-License-Identifier: BSD-2-Clause */
/* The calls of fi_atomic(3) with FI_HMEM: they refuse device buffers. */
#include "api/submit.h"

static ssize_t refuse(void)
{
	SMR_WARN(EP_DATA, "atomic operations take no device memory; keep "
			  "operands and results in host memory\n");
	return -FI_EOPNOTSUPP;
}

static ssize_t hmem_write(struct fid_ep *ep, const void *buf, size_t count,
			  void *desc, fi_addr_t peer, uint64_t addr,
			  uint64_t key, enum fi_datatype datatype,
			  enum fi_op op, void *context)
{
	if (smr_desc_device(desc))
		return refuse();
	return smr_atomic_ops.write(ep, buf, count, desc, peer, addr, key,
				    datatype, op, context);
}

static ssize_t hmem_writev(struct fid_ep *ep, const struct fi_ioc *iov,
			   void **desc, size_t count, fi_addr_t peer,
			   uint64_t addr, uint64_t key,
			   enum fi_datatype datatype, enum fi_op op,
			   void *context)
{
	if (smr_descs_have_device(desc, count))
		return refuse();
	return smr_atomic_ops.writev(ep, iov, desc, count, peer, addr, key,
				     datatype, op, context);
}

static ssize_t hmem_writemsg(struct fid_ep *ep, const struct fi_msg_atomic *msg,
			     uint64_t flags)
{
	if (smr_descs_have_device(msg->desc, msg->iov_count))
		return refuse();
	return smr_atomic_ops.writemsg(ep, msg, flags);
}

static ssize_t hmem_readwrite(struct fid_ep *ep, const void *buf, size_t count,
			      void *desc, void *result, void *result_desc,
			      fi_addr_t peer, uint64_t addr, uint64_t key,
			      enum fi_datatype datatype, enum fi_op op,
			      void *context)
{
	if (smr_desc_device(desc) || smr_desc_device(result_desc))
		return refuse();
	return smr_atomic_ops.readwrite(ep, buf, count, desc, result,
					result_desc, peer, addr, key, datatype,
					op, context);
}

static ssize_t hmem_readwritev(struct fid_ep *ep, const struct fi_ioc *iov,
			       void **desc, size_t count,
			       struct fi_ioc *results, void **result_desc,
			       size_t result_count, fi_addr_t peer,
			       uint64_t addr, uint64_t key,
			       enum fi_datatype datatype, enum fi_op op,
			       void *context)
{
	if (smr_descs_have_device(desc, count) ||
	    smr_descs_have_device(result_desc, result_count))
		return refuse();
	return smr_atomic_ops.readwritev(ep, iov, desc, count, results,
					 result_desc, result_count, peer, addr,
					 key, datatype, op, context);
}

static ssize_t hmem_readwritemsg(struct fid_ep *ep,
				 const struct fi_msg_atomic *msg,
				 struct fi_ioc *results, void **result_desc,
				 size_t result_count, uint64_t flags)
{
	if (smr_descs_have_device(msg->desc, msg->iov_count) ||
	    smr_descs_have_device(result_desc, result_count))
		return refuse();
	return smr_atomic_ops.readwritemsg(ep, msg, results, result_desc,
					   result_count, flags);
}

static ssize_t hmem_compwrite(struct fid_ep *ep, const void *buf, size_t count,
			      void *desc, const void *compare,
			      void *compare_desc, void *result,
			      void *result_desc, fi_addr_t peer, uint64_t addr,
			      uint64_t key, enum fi_datatype datatype,
			      enum fi_op op, void *context)
{
	if (smr_desc_device(desc) || smr_desc_device(compare_desc) ||
	    smr_desc_device(result_desc))
		return refuse();
	return smr_atomic_ops.compwrite(ep, buf, count, desc, compare,
					compare_desc, result, result_desc, peer,
					addr, key, datatype, op, context);
}

static ssize_t
hmem_compwritev(struct fid_ep *ep, const struct fi_ioc *iov, void **desc,
		size_t count, const struct fi_ioc *compares,
		void **compare_desc, size_t compare_count,
		struct fi_ioc *results, void **result_desc, size_t result_count,
		fi_addr_t peer, uint64_t addr, uint64_t key,
		enum fi_datatype datatype, enum fi_op op, void *context)
{
	if (smr_descs_have_device(desc, count) ||
	    smr_descs_have_device(compare_desc, compare_count) ||
	    smr_descs_have_device(result_desc, result_count))
		return refuse();
	return smr_atomic_ops.compwritev(ep, iov, desc, count, compares,
					 compare_desc, compare_count, results,
					 result_desc, result_count, peer, addr,
					 key, datatype, op, context);
}

static ssize_t hmem_compwritemsg(struct fid_ep *ep,
				 const struct fi_msg_atomic *msg,
				 const struct fi_ioc *compares,
				 void **compare_desc, size_t compare_count,
				 struct fi_ioc *results, void **result_desc,
				 size_t result_count, uint64_t flags)
{
	if (smr_descs_have_device(msg->desc, msg->iov_count) ||
	    smr_descs_have_device(compare_desc, compare_count) ||
	    smr_descs_have_device(result_desc, result_count))
		return refuse();
	return smr_atomic_ops.compwritemsg(ep, msg, compares, compare_desc,
					   compare_count, results, result_desc,
					   result_count, flags);
}

static ssize_t hmem_inject(struct fid_ep *ep, const void *buf, size_t count,
			   fi_addr_t peer, uint64_t addr, uint64_t key,
			   enum fi_datatype datatype, enum fi_op op)
{
	return smr_atomic_ops.inject(ep, buf, count, peer, addr, key, datatype,
				     op);
}

static int hmem_writevalid(struct fid_ep *ep, enum fi_datatype datatype,
			   enum fi_op op, size_t *count)
{
	return smr_atomic_ops.writevalid(ep, datatype, op, count);
}

static int hmem_readwritevalid(struct fid_ep *ep, enum fi_datatype datatype,
			       enum fi_op op, size_t *count)
{
	return smr_atomic_ops.readwritevalid(ep, datatype, op, count);
}

static int hmem_compwritevalid(struct fid_ep *ep, enum fi_datatype datatype,
			       enum fi_op op, size_t *count)
{
	return smr_atomic_ops.compwritevalid(ep, datatype, op, count);
}

struct fi_ops_atomic smr_hmem_atomic_ops = {
	.size = sizeof(struct fi_ops_atomic),
	.write = hmem_write,
	.writev = hmem_writev,
	.writemsg = hmem_writemsg,
	.readwrite = hmem_readwrite,
	.readwritev = hmem_readwritev,
	.readwritemsg = hmem_readwritemsg,
	.compwrite = hmem_compwrite,
	.compwritev = hmem_compwritev,
	.compwritemsg = hmem_compwritemsg,
	.inject = hmem_inject,
	.writevalid = hmem_writevalid,
	.readwritevalid = hmem_readwritevalid,
	.compwritevalid = hmem_compwritevalid,
};
