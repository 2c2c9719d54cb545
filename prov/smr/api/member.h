/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef SMR_API_MEMBER_H
#define SMR_API_MEMBER_H

#include <rdma/fabric.h>
#include <rdma/fi_domain.h>
#include <stdatomic.h>
#include <stdbool.h>

#include "api/eq.h"
#include "core/progress_thread.h"
#include "mem/hmem/device.h"

/* A domain, and how the objects opened in it hold it, across fork too. */

struct smr_domain {
	struct fid_domain fid;
	struct smr_fabric *fabric;
	/* Open children. Relaxed: the application orders them before close. */
	atomic_int refs;
	struct smr_eq *eq; /* NULL unless bound */
	uint32_t api_version;
	struct smr_domain_model model;
	struct smr_instance instance;
	struct smr_hmem hmem;

	/* A forked child remakes these when it first opens an object. */
	pthread_mutex_t lock; /* for changes to the keys */
	struct smr_keys keys;
	uint64_t last_key;
	struct smr_waiter ctxs; /* of all its enabled endpoints */
	struct smr_driver driver;
	unsigned fork_depth;
};

/* NULL unless the domain was opened with FI_HMEM. */
static inline struct smr_hmem *smr_domain_hmem(struct smr_domain *domain)
{
	return domain->model.caps & FI_HMEM ? &domain->hmem : NULL;
}

/* Create and free the parts of a domain that a forked child cannot share. */
int smr_domain_start(struct smr_domain *domain);
void smr_domain_stop(struct smr_domain *domain);

/* What a domain's endpoints, queues, counters and regions have in common. */
struct smr_member {
	struct smr_domain *domain;
	atomic_int refs; /* objects bound to it */
	unsigned fork_depth;
};

int smr_member_join(struct smr_member *member, struct smr_domain *domain);

/* For close: -FI_EBUSY while anything is bound to it. */
int smr_member_leave(struct smr_member *member, const char *kind);

/* A child may close what it inherited, but must free nothing that is shared. */
bool smr_member_is_inherited(const struct smr_member *member);

/* 0 if two members may be bound together; else logs why not. */
int smr_member_check_pair(const struct smr_member *a,
			  const struct smr_member *b);

#endif
