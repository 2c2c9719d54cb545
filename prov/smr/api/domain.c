/* SPDX-License-Identifier: BSD-2-Clause */
#include "api/domain.h"

#include <stdlib.h>
#include <string.h>

#include "api/atomic.h"
#include "api/av.h"
#include "api/cntr.h"
#include "api/compat.h"
#include "api/cq.h"
#include "api/ep_open.h"
#include "api/heap.h"
#include "api/info_check.h"
#include "api/mr.h"
#include "api/nosys.h"
#include "api/object.h"
#include "api/sep.h"
#include "api/shared_ctx.h"
#include "base/fd.h"
#include "base/log.h"
#include "util/compiler.h"

/* clang-format off */
SMR_NOSYS(int, no_poll_open, struct fid_domain *domain,
	  struct fi_poll_attr *attr, struct fid_poll **set)
/* clang-format on */

static int domain_bind(struct fid *fid, struct fid *other, uint64_t flags)
{
	struct smr_domain *domain = owner_of(fid, struct smr_domain, fid.fid);

	if (!other || other->fclass != FI_CLASS_EQ || domain->eq) {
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
	smr_instance_remove(&domain->instance);
	if (domain->fork_depth == smr_fork_depth()) {
		if (domain->model.auto_progress)
			smr_driver_stop(&domain->driver);
		smr_domain_stop(domain);
	}
	if (domain->eq)
		smr_ref_put(&domain->eq->refs);
	smr_ref_put(&domain->fabric->refs);
	free(domain);
	return 0;
}

static int domain_control(struct fid *fid, int command, void *arg)
{
	if (command == FI_MAP_RAW_MR)
		return smr_mr_map_raw_key(arg);
	return command == FI_UNMAP_KEY ? 0 : -FI_ENOSYS;
}

static int domain_ops_open(struct fid *fid, const char *name, uint64_t flags,
			   void **ops, void *context)
{
	if (!name || !ops || strcmp(name, FI_SMR_HEAP_OPS) != 0)
		return -FI_ENOSYS;
	if (flags)
		return -FI_EBADFLAGS;
	*ops = &smr_heap_ops;
	return 0;
}

static int domain_ops_set(struct fid *fid, const char *name, uint64_t flags,
			  void *ops, void *context)
{
	struct smr_domain *domain = owner_of(fid, struct smr_domain, fid.fid);

	if (!name || strcmp(name, FI_SET_OPS_HMEM_OVERRIDE) != 0)
		return -FI_ENOSYS;
	if (!smr_domain_hmem(domain)) {
		SMR_WARN(DOMAIN, "copy functions need a domain with FI_HMEM; "
				 "ask fi_getinfo for that capability\n");
		return -FI_ENOSYS;
	}
	return flags ? -FI_EBADFLAGS :
		       smr_hmem_set_override(&domain->hmem, ops);
}

/* The domain decides whether descriptors are read, for all its endpoints. */
static bool serves(struct fid_domain *fid, const struct fi_info *info)
{
	if (!info || !(info->caps & FI_HMEM) ||
	    smr_domain_hmem(owner_of(fid, struct smr_domain, fid)))
		return true;
	SMR_WARN(EP_CTRL, "the endpoint has FI_HMEM and its domain has not; "
			  "open both with the same info\n");
	return false;
}

static int open_ep(struct fid_domain *domain, struct fi_info *info,
		   struct fid_ep **ep, void *context)
{
	return serves(domain, info) ? smr_ep_open(domain, info, ep, context) :
				      -FI_EINVAL;
}

static int open_sep(struct fid_domain *domain, struct fi_info *info,
		    struct fid_ep **sep, void *context)
{
	return serves(domain, info) ? smr_sep_open(domain, info, sep, context) :
				      -FI_EINVAL;
}

static struct fi_ops domain_fid_ops = {
	.size = sizeof(struct fi_ops),
	.close = domain_close,
	.bind = domain_bind,
	.control = domain_control,
	.ops_open = domain_ops_open,
	.ops_set = domain_ops_set,
};

static SMR_WITH_SPARE(fi_ops_domain) domain_ops = {
	.ops.size = sizeof(struct fi_ops_domain),
	.ops.av_open = smr_av_open,
	.ops.cq_open = smr_cq_open,
	.ops.endpoint = open_ep,
	.ops.scalable_ep = open_sep,
	.ops.cntr_open = smr_cntr_open,
	.ops.poll_open = no_poll_open,
	.ops.stx_ctx = smr_stx_open,
	.ops.srx_ctx = smr_shared_rx_open,
	.ops.query_atomic = smr_query_atomic,
	.spare = smr_no_spare,
};

int smr_domain_open(struct fid_fabric *fabric, struct fi_info *info,
		    struct fid_domain **out, void *context)
{
	struct smr_domain *domain;
	int err;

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
	domain->fid.mr = &smr_mr_ops;
	domain->fabric = owner_of(fabric, struct smr_fabric, fid);
	domain->api_version = fabric->api_version;
	domain->model = smr_domain_model_of(info);
	err = smr_domain_start(domain);
	if (err) {
		free(domain);
		return err;
	}
	smr_ref_get(&domain->fabric->refs);
	domain->instance = (struct smr_instance){.fabric = fabric,
						 .domain = &domain->fid,
						 .model = &domain->model};
	smr_instance_add(&domain->instance);
	*out = &domain->fid;
	return 0;
}
