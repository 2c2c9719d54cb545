/* SPDX-License-Identifier: BSD-2-Clause */
#include "api/member.h"

#include "api/object.h"
#include "base/fd.h"

void smr_domain_stop(struct smr_domain *domain)
{
	smr_waiter_destroy(&domain->ctxs);
	smr_keys_destroy(&domain->keys);
	if (smr_domain_hmem(domain))
		smr_hmem_close(&domain->hmem);
	pthread_mutex_destroy(&domain->lock);
}

int smr_domain_start(struct smr_domain *domain)
{
	int err = smr_keys_create(&domain->keys);

	if (!err) {
		pthread_mutex_init(&domain->lock, NULL);
		smr_waiter_init(&domain->ctxs, NULL, true);
		if (domain->model.auto_progress)
			err = smr_driver_start(&domain->driver, &domain->ctxs);
		if (err)
			smr_domain_stop(domain);
	}
	if (err)
		SMR_WARN(DOMAIN, "cannot open a domain: %s\n",
			 smr_explain(err));
	else
		domain->fork_depth = smr_fork_depth();
	return err;
}

int smr_member_join(struct smr_member *member, struct smr_domain *domain)
{
	int err = domain->fork_depth == smr_fork_depth() ?
			  0 :
			  smr_domain_start(domain);

	if (err)
		return err;
	member->domain = domain;
	member->fork_depth = domain->fork_depth;
	smr_ref_get(&domain->refs);
	return 0;
}

int smr_member_leave(struct smr_member *member, const char *kind)
{
	int err = smr_ref_check_idle(&member->refs, kind);

	if (!err)
		smr_ref_put(&member->domain->refs);
	return err;
}

bool smr_member_is_inherited(const struct smr_member *member)
{
	return member->fork_depth != smr_fork_depth();
}

int smr_member_check_pair(const struct smr_member *a,
			  const struct smr_member *b)
{
	if (a->domain != b->domain) {
		SMR_WARN(DOMAIN, "bind only objects of one domain together\n");
		return -FI_EDOMAIN;
	}
	if (smr_member_is_inherited(a) || smr_member_is_inherited(b)) {
		SMR_WARN(DOMAIN, "the object belongs to the parent process; "
				 "open a new one after fork\n");
		return -FI_EOPBADSTATE;
	}
	return 0;
}
