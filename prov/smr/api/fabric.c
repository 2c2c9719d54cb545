/* SPDX-License-Identifier: BSD-2-Clause */
#include "api/fabric.h"

#include <stdlib.h>

#include "api/cntr.h"
#include "api/cq.h"
#include "api/domain.h"
#include "api/eq.h"
#include "api/info_check.h"
#include "api/nosys.h"
#include "api/object.h"
#include "api/pep.h"
#include "base/log.h"
#include "base/settings.h"
#include "util/compiler.h"

/* clang-format off */
SMR_NOSYS(int, no_wait_open, struct fid_fabric *fabric,
	  struct fi_wait_attr *attr, struct fid_wait **set)
/* clang-format on */

static int fid_trywait(struct fid *fid)
{
	switch (fid->fclass) {
	case FI_CLASS_EQ:
		return smr_eq_trywait(owner_of(fid, struct smr_eq, fid.fid));
	case FI_CLASS_CQ:
		return smr_cq_trywait(owner_of(fid, struct smr_cq, fid.fid));
	case FI_CLASS_CNTR:
		return smr_cntr_trywait(
			owner_of(fid, struct smr_cntr, fid.fid));
	default:
		SMR_WARN(FABRIC, "fi_trywait takes only queues and counters\n");
		return -FI_EINVAL;
	}
}

static int fabric_trywait(struct fid_fabric *fabric, struct fid **fids,
			  int count)
{
	int ret = 0;

	for (int i = 0; i < count && !ret; i++)
		ret = fid_trywait(fids[i]);
	return ret;
}

static int fabric_close(struct fid *fid)
{
	struct smr_fabric *fabric = owner_of(fid, struct smr_fabric, fid.fid);
	int ret = smr_ref_check_idle(&fabric->refs, "fabric");

	if (ret)
		return ret;
	smr_instance_remove(&fabric->instance);
	free(fabric);
	return 0;
}

static struct fi_ops fabric_fid_ops = {
	.size = sizeof(struct fi_ops),
	.close = fabric_close,
	.bind = smr_no_bind,
	.control = smr_no_control,
	.ops_open = smr_no_ops_open,
};

/* libfabric serves fi_domain2 without flags itself, and refuses the rest. */
static struct fi_ops_fabric fabric_ops = {
	.size = sizeof(struct fi_ops_fabric),
	.domain = smr_domain_open,
	.passive_ep = smr_pep_open,
	.eq_open = smr_eq_open,
	.wait_open = no_wait_open,
	.trywait = fabric_trywait,
};

int smr_fabric_open(struct fi_fabric_attr *attr, struct fid_fabric **out,
		    void *context)
{
	struct smr_fabric *fabric;
	int ret = smr_settings_load();

	if (ret)
		return ret;
	if (!smr_info_fits_api(attr->api_version, FI_LOG_WARN) ||
	    !smr_info_fits_fabric(attr, FI_LOG_WARN))
		return -FI_ENODATA;

	fabric = calloc(1, sizeof(*fabric));
	if (!fabric)
		return -FI_ENOMEM;
	smr_fid_init(&fabric->fid.fid, FI_CLASS_FABRIC, &fabric_fid_ops,
		     context);
	fabric->fid.ops = &fabric_ops;
	fabric->fid.api_version = attr->api_version;
	fabric->instance.fabric = &fabric->fid;
	smr_instance_add(&fabric->instance);
	*out = &fabric->fid;
	return 0;
}
