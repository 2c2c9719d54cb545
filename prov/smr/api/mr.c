/* SPDX-License-Identifier: BSD-2-Clause */
#include "api/mr.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "api/cntr.h"
#include "api/compat.h"
#include "api/mr_backing.h"
#include "api/nosys.h"
#include "api/object.h"
#include "api/transports.h"
#include "base/fault.h"
#include "base/fd.h"
#include "base/log.h"
#include "util/poison.h"

#define KNOWN_FLAGS                                        \
	(FI_RMA_EVENT | FI_RMA_PMEM | FI_HMEM_HOST_ALLOC | \
	 FI_HMEM_DEVICE_ONLY | SMR_MR_SINGLE_USE)

struct smr_mr {
	struct fid_mr fid;
	struct smr_member member;
	struct smr_key_entry *entry;
	struct smr_cntr *cntr;
	struct smr_backing backing;
	uint8_t device; /* the descriptor points here: see smr_desc_device() */
};

static struct smr_mr *mr_of(struct fid *fid)
{
	return owner_of(fid, struct smr_mr, fid.fid);
}

static void withdraw(struct smr_domain *domain, struct smr_key_entry *entry)
{
	pthread_mutex_lock(&domain->lock);
	smr_keys_revoke(&domain->keys, entry);
	pthread_mutex_unlock(&domain->lock);
	SMR_FAULT("key-revoked");
	if (entry->rights)
		smr_transports_quiesce(&domain->keys, entry);
	/* A GPU may still be copying for a peer. */
	if (entry->rights && smr_key_device(entry))
		smr_device_drain(smr_key_device(entry));
	pthread_mutex_lock(&domain->lock);
	smr_keys_free(&domain->keys, entry);
	pthread_mutex_unlock(&domain->lock);
}

static int mr_close(struct fid *fid)
{
	struct smr_mr *mr = mr_of(fid);

	if (!smr_member_is_inherited(&mr->member)) {
		withdraw(mr->member.domain, mr->entry);
		smr_backing_release(&mr->backing);
	}
	if (mr->cntr)
		smr_ref_put(&mr->cntr->member.refs);
	smr_member_leave(&mr->member, "memory region");
	free(mr);
	return 0;
}

static int bind_counter(struct smr_mr *mr, struct smr_cntr *cntr,
			uint64_t flags)
{
	int err = smr_member_check_pair(&mr->member, &cntr->member);

	if (err)
		return err;
	if (flags != FI_REMOTE_WRITE || mr->cntr) {
		SMR_WARN(MR, "a memory region binds to one counter, with "
			     "FI_REMOTE_WRITE\n");
		return mr->cntr ? -FI_EINVAL : -FI_EBADFLAGS;
	}
	/* Any endpoint of the domain may receive a write to the region. */
	err = smr_waiter_adopt(&cntr->waiter, &mr->member.domain->ctxs);
	if (err)
		return err;
	mr->cntr = cntr;
	smr_ref_get(&cntr->member.refs);
	/* Release, to count_in_regions() in core/rma_target.c. */
	atomic_store_explicit(&mr->entry->counter, (uintptr_t) &cntr->counter,
			      memory_order_release);
	return 0;
}

static int mr_bind(struct fid *fid, struct fid *other, uint64_t flags)
{
	size_t fclass = other ? other->fclass : FI_CLASS_UNSPEC;

	if (fclass == FI_CLASS_CNTR)
		return bind_counter(mr_of(fid),
				    owner_of(other, struct smr_cntr, fid.fid),
				    flags);
	/* A region serves every endpoint of its domain already. */
	if (fclass == FI_CLASS_EP || fclass == FI_CLASS_SEP ||
	    fclass == FI_CLASS_RX_CTX)
		return 0;
	SMR_WARN(MR,
		 "a memory region binds only to a counter or an endpoint\n");
	return -FI_EINVAL;
}

static int refuse_raw_flags(void)
{
	SMR_WARN(MR, "the calls for raw keys take no flags\n");
	return -FI_EBADFLAGS;
}

/* A raw key is the bytes of the plain one. */
static int give_raw_key(const struct smr_mr *mr,
			const struct fi_mr_raw_attr *attr)
{
	size_t room = *attr->key_size;

	if (attr->flags)
		return refuse_raw_flags();
	*attr->key_size = sizeof(mr->fid.key);
	if (room < sizeof(mr->fid.key))
		return -FI_ETOOSMALL;
	memcpy(attr->raw_key, &mr->fid.key, sizeof(mr->fid.key));
	*attr->base_addr = mr->entry->base;
	return 0;
}

int smr_mr_map_raw_key(const struct fi_mr_map_raw *map)
{
	if (map->flags)
		return refuse_raw_flags();
	if (map->key_size != sizeof(*map->key)) {
		SMR_WARN(MR,
			 "a raw key has %zu bytes, not %zu; pass the size "
			 "that fi_mr_raw_attr gave\n",
			 sizeof(*map->key), map->key_size);
		return -FI_EINVAL;
	}
	memcpy(map->key, map->raw_key, sizeof(*map->key));
	return 0;
}

static int mr_control(struct fid *fid, int command, void *arg)
{
	if (command == FI_GET_RAW_MR)
		return give_raw_key(mr_of(fid), arg);
	return command == FI_ENABLE || command == FI_REFRESH ? 0 : -FI_ENOSYS;
}

static struct fi_ops mr_fid_ops = {
	.size = sizeof(struct fi_ops),
	.close = mr_close,
	.bind = mr_bind,
	.control = mr_control,
	.ops_open = smr_no_ops_open,
};

static int check_attr(const struct smr_domain *domain,
		      const struct fi_mr_attr *attr, uint64_t flags,
		      struct iov_list *list)
{
	if (flags & ~KNOWN_FLAGS) {
		SMR_WARN(MR,
			 "registration flags %#" PRIx64 " are not supported\n",
			 (uint64_t) (flags & ~KNOWN_FLAGS));
		return -FI_EBADFLAGS;
	}
	if (!attr || (attr->iov_count && !attr->mr_iov) ||
	    !iov_list_init(list, attr->mr_iov, attr->iov_count)) {
		SMR_WARN(MR,
			 "a region is at most %d buffers, whose lengths must "
			 "not overflow\n",
			 SMR_IOV_LIMIT);
		return -FI_EINVAL;
	}
	if (attr->offset || (smr_api_has(domain->api_version, 2, 0) &&
			     smr_mr_attr_tail(attr)->base_mr)) {
		SMR_WARN(MR, "a region takes no offset and no base region\n");
		return -FI_EINVAL;
	}
	if (!domain->model.mr_prov_key &&
	    attr->requested_key == FI_KEY_NOTAVAIL) {
		SMR_WARN(MR, "FI_KEY_NOTAVAIL is not a key; request another\n");
		return -FI_EKEYREJECTED;
	}
	return 0;
}

/* fi_mr(3) has the iface ignored without FI_HMEM. */
static int find_device(struct smr_domain *domain, const struct fi_mr_attr *attr,
		       uint64_t flags, uint8_t *device)
{
	struct smr_hmem *hmem = smr_domain_hmem(domain);
	int err;

	if (!hmem && flags & FI_HMEM_DEVICE_ONLY) {
		SMR_WARN(MR,
			 "FI_HMEM_DEVICE_ONLY needs a domain with FI_HMEM\n");
		return -FI_EBADFLAGS;
	}
	if (!hmem || flags & FI_HMEM_HOST_ALLOC)
		return 0;
	err = smr_device_find(hmem, attr, device);
	if (!err && *device && flags & FI_RMA_PMEM) {
		SMR_WARN(MR,
			 "device memory cannot be made durable; register it "
			 "without FI_RMA_PMEM\n");
		return -FI_EINVAL;
	}
	return err;
}

static void describe(struct smr_key_entry *entry,
		     const struct smr_domain *domain,
		     const struct iov_list *list, uint64_t access)
{
	entry->ranges[0] = (struct smr_range){0};
	smr_ranges_from_list(entry->ranges, list);
	entry->count = MAX(list->count, 1);
	entry->len = list->len;
	entry->base = domain->model.mr_virt_addr ? entry->ranges[0].addr : 0;
	entry->rights = (access & FI_REMOTE_READ ? SMR_RIGHT_READ : 0) |
			(access & FI_REMOTE_WRITE ? SMR_RIGHT_WRITE : 0);
	/* Relaxed: publishing the entry releases both. */
	atomic_store_explicit(&entry->sharing, SMR_SHARING_UNKNOWN,
			      memory_order_relaxed);
	atomic_store_explicit(&entry->counter, 0, memory_order_relaxed);
}

static int enter(struct smr_mr *mr, const struct fi_mr_attr *attr,
		 const struct iov_list *list)
{
	struct smr_domain *domain = mr->member.domain;
	uint64_t key = domain->model.mr_prov_key ? ++domain->last_key :
						   attr->requested_key;
	struct smr_key_ref taken;
	int err;

	if (!domain->model.mr_prov_key &&
	    smr_keys_find(&domain->keys, key, &taken)) {
		SMR_WARN(MR, "key %#" PRIx64 " is in use; request another\n",
			 key);
		return -FI_ENOKEY;
	}
	err = smr_keys_take(&domain->keys, key, &mr->entry);
	if (err) {
		SMR_WARN(MR, "cannot register a region: %s\n",
			 err == -ENOSPC ?
				 "the domain has too many; close some" :
				 smr_explain(err));
		return err;
	}
	describe(mr->entry, domain, list, attr->access);
	mr->entry->rights |= mr->backing.rights;
	mr->entry->traits = mr->backing.traits |
			    (uint32_t) mr->device << SMR_TRAITS_DEVICE_SHIFT;
	smr_keys_publish(&domain->keys, mr->entry, key);
	mr->fid.key = key;
	return 0;
}

/* Valgrind sees no write by another process, and would call its bytes unset. */
static void expect_unseen_writes(const struct iov_list *list)
{
	for (size_t i = 0; i < list->count; i++)
		poison_mark_written(list->iov[i].iov_base,
				    list->iov[i].iov_len);
}

static int mr_regattr(struct fid *fid, const struct fi_mr_attr *attr,
		      uint64_t flags, struct fid_mr **out)
{
	struct smr_domain *domain = owner_of(fid, struct smr_domain, fid.fid);
	struct iov_list list;
	struct smr_mr *mr;
	int err = check_attr(domain, attr, flags, &list);

	if (err)
		return err;
	mr = calloc(1, sizeof(*mr));
	if (!mr)
		return smr_out_of_memory("a memory region");
	err = find_device(domain, attr, flags, &mr->device);
	if (!err && !mr->device)
		err = smr_backing_hold(&mr->backing, &list, attr->access,
				       flags);
	if (!err)
		err = smr_member_join(&mr->member, domain);
	if (!err) {
		pthread_mutex_lock(&domain->lock);
		err = enter(mr, attr, &list);
		pthread_mutex_unlock(&domain->lock);
		if (err)
			smr_member_leave(&mr->member, "memory region");
	}
	if (err) {
		smr_backing_release(&mr->backing);
		free(mr);
		return err;
	}
	if (mr->backing.traits & SMR_TRAIT_HEAP &&
	    attr->access & (FI_REMOTE_READ | FI_REMOTE_WRITE))
		smr_transports_show_heap(&domain->keys);
	if (attr->access & FI_REMOTE_WRITE && !mr->device)
		expect_unseen_writes(&list);
	smr_fid_init(&mr->fid.fid, FI_CLASS_MR, &mr_fid_ops, attr->context);
	mr->fid.mem_desc = &mr->device;
	*out = &mr->fid;
	return 0;
}

static int mr_regv(struct fid *fid, const struct iovec *iov, size_t count,
		   uint64_t access, uint64_t offset, uint64_t key,
		   uint64_t flags, struct fid_mr **mr, void *context)
{
	/* With room for what newer headers add. */
	struct {
		struct fi_mr_attr attr;
		struct smr_mr_attr_tail tail;
	} whole = {.attr = {.mr_iov = iov,
			    .iov_count = count,
			    .access = access,
			    .offset = offset,
			    .requested_key = key,
			    .context = context}};

	return mr_regattr(fid, &whole.attr, flags, mr);
}

static int mr_reg(struct fid *fid, const void *buf, size_t len, uint64_t access,
		  uint64_t offset, uint64_t key, uint64_t flags,
		  struct fid_mr **mr, void *context)
{
	struct iovec iov = {(void *) buf, len};

	return mr_regv(fid, &iov, 1, access, offset, key, flags, mr, context);
}

struct fi_ops_mr smr_mr_ops = {
	.size = sizeof(struct fi_ops_mr),
	.reg = mr_reg,
	.regv = mr_regv,
	.regattr = mr_regattr,
};
