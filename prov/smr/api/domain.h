/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef SMR_API_DOMAIN_H
#define SMR_API_DOMAIN_H

#include <rdma/fabric.h>
#include <rdma/fi_domain.h>
#include <stdatomic.h>
#include <stdbool.h>

#include "api/eq.h"
#include "api/fabric.h"

struct smr_domain {
	struct fid_domain fid;
	struct smr_fabric *fabric;
	/* Open children. Relaxed: the application orders them before close. */
	atomic_int refs;
	struct smr_eq *eq; /* NULL unless bound */
	uint64_t caps;
	uint32_t api_version;
	bool locking; /* data calls may overlap each other or auto progress */
	bool auto_progress;
	bool mr_virt_addr; /* remote addresses are virtual, not offsets */
	bool mr_prov_key;  /* smr chooses the keys */
};

int smr_domain_open(struct fid_fabric *fabric, struct fi_info *info,
		    struct fid_domain **domain, void *context);

#endif
