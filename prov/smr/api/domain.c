/* SPDX-License-Identifier: BSD-2-Clause */
#include "api/domain.h"

#include <stdlib.h>

#include "api/av.h"
#include "api/compat.h"
#include "api/info.h"
#include "api/nosys.h"
#include "api/object.h"
#include "base/log.h"
#include "util/compiler.h"

/* clang-format off */
SMR_NOSYS(int, no_cq_open, struct fid_domain *domain, struct fi_cq_attr *attr,
	  struct fid_cq **cq, void *context)
SMR_NOSYS(int, no_cntr_open, struct fid_domain *domain,
	  struct fi_cntr_attr *attr, struct fid_cntr **cntr, void *context)
SMR_NOSYS(int, no_endpoint, struct fid_domain *domain, struct fi_info *info,
	  struct fid_ep **ep, void *context)
SMR_NOSYS(int, no_poll_open, struct fid_domain *domain,
	  struct fi_poll_attr *attr, struct fid_poll **set)
SMR_NOSYS(int, no_stx_ctx, struct fid_domain *domain, struct fi_tx_attr *attr,
	  struct fid_stx **stx, void *context)
SMR_NOSYS(int, no_srx_ctx, struct fid_domain *domain, struct fi_rx_attr *attr,
	  struct fid_ep **srx, void *context)
SMR_NOSYS(int, no_query_atomic, struct fid_domain *domain,
	  enum fi_datatype type, enum fi_op op, struct fi_atomic_attr *attr,
	  uint64_t flags)
SMR_NOSYS(int, no_mr_reg, struct fid *fid, const void *buf, size_t len,
	  uint64_t access, uint64_t offset, uint64_t key, uint64_t flags,
	  struct fid_mr **mr, void *context)
SMR_NOSYS(int, no_mr_regv, struct fid *fid, const struct iovec *iov,
	  size_t count, uint64_t access, uint64_t offset, uint64_t key,
	  uint64_t flags, struct fid_mr **mr, void *context)
SMR_NOSYS(int, no_mr_regattr, struct fid *fid, const struct fi_mr_attr *attr,
	  uint64_t flags, struct fid_mr **mr)
/* clang-format on */

static int domain_bind(struct fid *fid, struct fid *other, uint64_t flags)
{
	struct smr_domain *domain = owner_of(fid, struct smr_domain, fid.fid);

	if (other->fclass != FI_CLASS_EQ || domain->eq) {
		SMR_WARN(DOMAIN, "a domain binds only to one event queue\n");
		return -FI_EINVAL;
	}
	if (flags) {
		SMR_WARN(DOMAIN, "memory registration is synchronous: bind "
				 "the event queue without flags\n");
		return -FI_EBADFLAGS;
	}
	domain->eq = owner_of(other, struct smr_eq, fid.fid);
	smr_ref_get(&domain->eq->refs);
	return 0;
}

static int domain_close(struct fid *fid)
{
	struct smr_domain *domain = owner_of(fid, struct smr_domain, fid.fid);
	int ret = smr_ref_check_idle(&domain->refs, "domain");

	if (ret)
		return ret;
	if (domain->eq)
		smr_ref_put(&domain->eq->refs);
	smr_ref_put(&domain->fabric->refs);
	free(domain);
	return 0;
}

static struct fi_ops domain_fid_ops = {
	.size = sizeof(struct fi_ops),
	.close = domain_close,
	.bind = domain_bind,
	.control = smr_no_control,
	.ops_open = smr_no_ops_open,
};

static SMR_WITH_SPARE(fi_ops_domain) domain_ops = {
	.ops.size = sizeof(struct fi_ops_domain),
	.ops.av_open = smr_av_open,
	.ops.cq_open = no_cq_open,
	.ops.endpoint = no_endpoint,
	.ops.scalable_ep = no_endpoint,
	.ops.cntr_open = no_cntr_open,
	.ops.poll_open = no_poll_open,
	.ops.stx_ctx = no_stx_ctx,
	.ops.srx_ctx = no_srx_ctx,
	.ops.query_atomic = no_query_atomic,
	.spare = smr_no_spare,
};

static struct fi_ops_mr domain_mr_ops = {
	.size = sizeof(struct fi_ops_mr),
	.reg = no_mr_reg,
	.regv = no_mr_regv,
	.regattr = no_mr_regattr,
};

static void domain_configure(struct smr_domain *domain,
			     const struct fi_info *info)
{
	const struct fi_domain_attr *attr = info->domain_attr;
	int mr_mode = smr_info_mr_mode(attr->mr_mode);

	domain->caps = info->caps | attr->caps;
	domain->auto_progress = attr->data_progress == FI_PROGRESS_AUTO;
	domain->locking =
		attr->threading != FI_THREAD_DOMAIN || domain->auto_progress;
	domain->mr_virt_addr = mr_mode & (SMR_MR_BASIC | FI_MR_VIRT_ADDR);
	domain->mr_prov_key = mr_mode & (SMR_MR_BASIC | FI_MR_PROV_KEY);
}

int smr_domain_open(struct fid_fabric *fabric, struct fi_info *info,
		    struct fid_domain **out, void *context)
{
	struct smr_domain *domain;

	if (!info || !info->domain_attr) {
		SMR_WARN(DOMAIN, "fi_domain needs an info from fi_getinfo\n");
		return -FI_EINVAL;
	}
	if (!smr_info_fits_domain(info->domain_attr, FI_LOG_WARN))
		return -FI_EINVAL;

	domain = calloc(1, sizeof(*domain));
	if (!domain)
		return -FI_ENOMEM;
	smr_fid_init(&domain->fid.fid, FI_CLASS_DOMAIN, &domain_fid_ops,
		     context);
	domain->fid.ops = &domain_ops.ops;
	domain->fid.mr = &domain_mr_ops;
	domain->fabric = owner_of(fabric, struct smr_fabric, fid);
	domain->api_version = fabric->api_version;
	domain_configure(domain, info);
	smr_ref_get(&domain->fabric->refs);
	*out = &domain->fid;
	return 0;
}
