/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef SMR_API_INSTANCES_H
#define SMR_API_INSTANCES_H

/* The fabrics and domains that are open, which fi_getinfo reports. */

#include <rdma/fabric.h>
#include <stdatomic.h>
#include <stdbool.h>

#include "util/list.h"

/* The attributes in which domains can differ. */
struct smr_domain_model {
	uint64_t caps;
	uint32_t addr_format;
	bool locking; /* data calls may overlap each other or auto progress */
	bool auto_progress;
	bool mr_virt_addr; /* remote addresses are virtual, not offsets */
	bool mr_prov_key;  /* smr chooses the keys */
};

struct smr_instance {
	struct dlist entry;
	struct fid_fabric *fabric;
	struct fid_domain *domain; /* NULL if this is the fabric itself */
	const struct smr_domain_model *model;
};

struct smr_domain_model smr_domain_model_of(const struct fi_info *info);

struct smr_fabric {
	struct fid_fabric fid;
	atomic_int refs; /* open domains and event queues */
	struct smr_instance instance;
};

void smr_instance_add(struct smr_instance *instance);
void smr_instance_remove(struct smr_instance *instance);

/*
 * Points an answer at the fabric and domain that the hints name, or else at the
 * first that were opened. A domain must behave as the answer says.
 */
void smr_info_name_open_objects(struct fi_info *info,
				const struct fi_info *hints);

#endif
