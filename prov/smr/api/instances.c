/* SPDX-License-Identifier: BSD-2-Clause */
#include "api/instances.h"

#include "api/compat.h"
#include "util/fork_mutex.h"

DEFINE_FORK_MUTEX(instances)

static struct dlist instances = {&instances, &instances};

struct smr_domain_model smr_domain_model_of(const struct fi_info *info)
{
	const struct fi_domain_attr *attr = info->domain_attr;
	bool auto_progress = attr->data_progress == FI_PROGRESS_AUTO;

	return (struct smr_domain_model){
		.caps = info->caps | attr->caps,
		.addr_format = info->addr_format,
		.locking = attr->threading != FI_THREAD_DOMAIN || auto_progress,
		.auto_progress = auto_progress,
		.mr_virt_addr =
			attr->mr_mode & (SMR_MR_BASIC | FI_MR_VIRT_ADDR),
		.mr_prov_key = attr->mr_mode & (SMR_MR_BASIC | FI_MR_PROV_KEY),
	};
}

void smr_instance_add(struct smr_instance *instance)
{
	instances_lock();
	dlist_append(&instances, &instance->entry);
	instances_unlock();
}

void smr_instance_remove(struct smr_instance *instance)
{
	instances_lock();
	dlist_remove(&instance->entry);
	instances_unlock();
}

static bool serves(const struct smr_domain_model *open,
		   const struct smr_domain_model *wanted)
{
	return !(wanted->caps & ~open->caps) &&
	       !((wanted->caps ^ open->caps) & FI_HMEM) &&
	       open->addr_format == wanted->addr_format &&
	       open->locking >= wanted->locking &&
	       open->auto_progress >= wanted->auto_progress &&
	       open->mr_virt_addr == wanted->mr_virt_addr &&
	       open->mr_prov_key == wanted->mr_prov_key;
}

/* Hints may be an old fi_getinfo result, whose objects have been closed. */
static const struct smr_instance *find_hinted(const struct fi_info *hints)
{
	const struct smr_instance *fabric = NULL;

	dlist_foreach(&instances, struct smr_instance, each, entry) {
		if (each->domain && hints->domain_attr &&
		    each->domain == hints->domain_attr->domain)
			return each;
		if (!each->domain && hints->fabric_attr &&
		    each->fabric == hints->fabric_attr->fabric)
			fabric = each;
	}
	return fabric;
}

static void name_objects(struct fi_info *info,
			 const struct smr_instance *hinted)
{
	struct smr_domain_model wanted = smr_domain_model_of(info);
	const struct smr_instance *first =
		hinted ? hinted :
			 dlist_first(&instances, struct smr_instance, entry);

	info->fabric_attr->fabric = first->fabric;
	dlist_foreach(&instances, struct smr_instance, each, entry) {
		if (each->domain && each->fabric == first->fabric &&
		    (!first->domain || each == first) &&
		    serves(each->model, &wanted)) {
			info->domain_attr->domain = each->domain;
			return;
		}
	}
}

void smr_info_name_open_objects(struct fi_info *info,
				const struct fi_info *hints)
{
	instances_lock();
	if (!dlist_empty(&instances))
		name_objects(info, hints ? find_hinted(hints) : NULL);
	instances_unlock();
}
