/* SPDX-License-Identifier: BSD-2-Clause */
#include "api/av.h"

#include <ctype.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "api/addr.h"
#include "api/compat.h"
#include "api/nosys.h"
#include "api/object.h"
#include "base/log.h"
#include "core/addr_share.h"
#include "util/compiler.h"

#define CONTEXT_BITS_MAX 32

/* One insert call, whose addresses succeed or fail one by one. */
struct batch {
	struct smr_av *av;
	fi_addr_t *addrs; /* may be NULL; brings the ids in for FI_AV_USER_ID */
	uint64_t flags;
	int *statuses; /* for FI_SYNC_ERR */
	size_t done;
	int inserted;
};

static struct smr_av *av_of(struct fid_av *fid)
{
	return owner_of(fid, struct smr_av, fid);
}

static int av_refuse(int error, const char *reason)
{
	SMR_WARN(AV, "%s\n", reason);
	return error;
}

/* Logs that the address is unknown if ret is an error, and returns ret. */
static int av_explain(int ret, fi_addr_t addr)
{
	if (ret)
		SMR_WARN(AV,
			 "fi_addr %#" PRIx64 " is not in the address vector: "
			 "it was never inserted, or has been removed\n",
			 addr);
	return ret;
}

static int av_check_writable(const struct smr_av *av)
{
	return av->read_only ? av_refuse(-FI_EPERM, "the address vector was "
						    "opened with FI_READ") :
			       0;
}

static int av_refuse_ids(void)
{
	return av_refuse(-FI_EBADFLAGS,
			 "a shared address vector has no user ids");
}

static int batch_check(const struct batch *batch, size_t count)
{
	uint64_t flags = batch->flags;

	if (flags & ~(FI_MORE | FI_SYNC_ERR | FI_AV_USER_ID))
		return av_refuse(-FI_EBADFLAGS,
				 "inserts take no flags but FI_MORE, "
				 "FI_SYNC_ERR and FI_AV_USER_ID");
	if (count > INT_MAX)
		return av_refuse(-FI_EINVAL, "too many addresses for one call");
	if (flags & FI_SYNC_ERR && !batch->statuses)
		return av_refuse(-FI_EINVAL, "FI_SYNC_ERR needs an array of "
					     "int as the context");
	if (flags & FI_AV_USER_ID && !batch->addrs)
		return av_refuse(-FI_EINVAL, "FI_AV_USER_ID needs the ids in "
					     "the fi_addr array");
	if (flags & FI_AV_USER_ID && batch->av->ids_set_later)
		return av_refuse(-FI_EINVAL,
				 "the address vector was opened with "
				 "FI_AV_USER_ID: use fi_av_set_user_id");
	if (flags & FI_AV_USER_ID && batch->av->table.share)
		return av_refuse_ids();
	return av_check_writable(batch->av);
}

/* Inserts the next address, or records the error from parsing it. */
static void batch_add(struct batch *batch, const struct smr_addr *peer, int ret)
{
	static const fi_addr_t no_id = FI_ADDR_NOTAVAIL;
	const fi_addr_t *id = batch->av->ids_set_later ? &no_id : NULL;
	struct smr_addr_table *table = &batch->av->table;
	fi_addr_t addr = FI_ADDR_NOTAVAIL;
	size_t i = batch->done++;

	if (batch->flags & FI_AV_USER_ID)
		id = &batch->addrs[i];
	if (!ret)
		ret = table->share ?
			      smr_addr_share_insert(table->share, peer, &addr) :
			      smr_addr_table_add(table, peer, id, &addr);
	if (batch->addrs)
		batch->addrs[i] = addr;
	if (batch->flags & FI_SYNC_ERR)
		batch->statuses[i] = -ret;
	batch->inserted += !ret;
}

static int av_insert(struct fid_av *fid, const void *names, size_t count,
		     fi_addr_t *addrs, uint64_t flags, void *context)
{
	struct batch batch = {av_of(fid), addrs, flags, .statuses = context};
	uint32_t format = batch.av->domain->model.addr_format;
	struct smr_addr peer;
	int ret = batch_check(&batch, count);

	if (ret)
		return ret;
	if (count && !names)
		return av_refuse(-FI_EINVAL, "the addresses are missing");

	for (size_t i = 0; i < count; i++) {
		if (i && names)
			names = smr_addr_next(format, names);
		ret = names ? smr_addr_read_peer(format, names, SIZE_MAX,
						 &peer) :
			      -FI_EINVAL;
		batch_add(&batch, &peer, ret);
	}
	return batch.inserted;
}

static void batch_add_service(struct batch *batch, const char *node,
			      const char *service)
{
	struct smr_addr peer;
	int ret = smr_addr_resolve(batch->av->domain->model.addr_format, node,
				   service, &peer);

	if (!ret && smr_addr_is_any(&peer))
		ret = av_refuse(-FI_EINVAL, "a machine alone names no "
					    "endpoint: give a service too");
	batch_add(batch, &peer, ret);
}

static int av_insertsvc(struct fid_av *fid, const char *node,
			const char *service, fi_addr_t *addr, uint64_t flags,
			void *context)
{
	struct batch batch = {av_of(fid), addr, flags, .statuses = context};
	int ret = batch_check(&batch, 1);

	if (ret)
		return ret;
	batch_add_service(&batch, node, service);
	return batch.inserted;
}

/* Counts up the number that ends the service: "rank08", "rank09", "rank10". */
static int batch_add_range(struct batch *batch, const char *node,
			   const char *service, size_t count)
{
	int len = service ? strnlen(service, SMR_NAME_SIZE) : 0, stem = len;
	char next[2 * SMR_NAME_SIZE];

	while (stem && len - stem < 18 &&
	       isdigit((unsigned char) service[stem - 1]))
		stem--;
	if (stem == len)
		return av_refuse(-FI_EINVAL, "a range of services must start "
					     "with one that ends in a number");

	unsigned long long first = strtoull(service + stem, NULL, 10);

	for (size_t i = 0; i < count; i++) {
		snprintf(next, sizeof(next), "%.*s%0*llu", stem, service,
			 len - stem, first + i);
		batch_add_service(batch, node, next);
	}
	return batch->inserted;
}

static int av_insertsym(struct fid_av *fid, const char *node, size_t nodes,
			const char *service, size_t services, fi_addr_t *addrs,
			uint64_t flags, void *context)
{
	struct batch batch = {av_of(fid), addrs, flags, .statuses = context};
	int ret = batch_check(&batch, services);

	if (ret || !nodes || !services)
		return ret;
	if (nodes > 1)
		return av_refuse(-FI_EINVAL, "smr reaches one machine: the "
					     "node count must be 1");
	if (services == 1)
		return av_insertsvc(fid, node, service, addrs, flags, context);
	return batch_add_range(&batch, node, service, services);
}

/* A bad address is reported, and the others are still removed. */
static int av_remove(struct fid_av *fid, fi_addr_t *addrs, size_t count,
		     uint64_t flags)
{
	struct smr_addr_table *table = &av_of(fid)->table;
	int ret = av_check_writable(av_of(fid));

	if (ret)
		return ret;
	if (flags)
		return av_refuse(-FI_EBADFLAGS, "fi_av_remove takes no flags");
	for (size_t i = 0; i < count; i++) {
		if (table->share ?
			    smr_addr_share_remove(table->share, addrs[i]) :
			    smr_addr_table_remove(table, addrs[i]))
			ret = av_explain(-FI_EINVAL, addrs[i]);
	}
	return ret;
}

static int av_lookup(struct fid_av *fid, fi_addr_t addr, void *buf, size_t *len)
{
	struct smr_av *av = av_of(fid);
	struct smr_addr peer;
	int ret = smr_addr_table_lookup(&av->table, addr, &peer);

	/* Unlike fi_getname, this call succeeds with part of an address. */
	if (!ret)
		smr_addr_write(av->domain->model.addr_format, &peer, buf, len);
	return av_explain(ret, addr);
}

static const char *av_straddr(struct fid_av *fid, const void *addr, char *buf,
			      size_t *len)
{
	*len = 1 + smr_addr_print(av_of(fid)->domain->model.addr_format, addr,
				  buf, buf ? *len : 0);
	return buf;
}

static int av_set_user_id(struct fid_av *fid, fi_addr_t addr, fi_addr_t id,
			  uint64_t flags)
{
	struct smr_av *av = av_of(fid);

	if (flags)
		return av_refuse(-FI_EBADFLAGS,
				 "fi_av_set_user_id takes no flags");
	if (!av->ids_set_later)
		return av_refuse(-FI_EINVAL,
				 "fi_av_set_user_id needs an address vector "
				 "opened with FI_AV_USER_ID");
	return av_explain(smr_addr_table_set_user_id(&av->table, addr, id),
			  addr);
}

static int av_close(struct fid *fid)
{
	struct smr_av *av = owner_of(fid, struct smr_av, fid.fid);
	int ret = smr_ref_check_idle(&av->refs, "address vector");

	if (ret)
		return ret;
	if (av->table.share)
		smr_addr_share_close(av->table.share);
	smr_addr_table_destroy(&av->table);
	smr_ref_put(&av->domain->refs);
	free(av);
	return 0;
}

static struct fi_ops av_fid_ops = {
	.size = sizeof(struct fi_ops),
	.close = av_close,
	.bind = smr_no_bind,
	.control = smr_no_control,
	.ops_open = smr_no_ops_open,
};

static struct smr_ops_av av_ops = {
	.ops.size = sizeof(struct smr_ops_av),
	.ops.insert = av_insert,
	.ops.insertsvc = av_insertsvc,
	.ops.insertsym = av_insertsym,
	.ops.remove = av_remove,
	.ops.lookup = av_lookup,
	.ops.straddr = av_straddr,
	.SMR_AV_SET_USER_ID = av_set_user_id,
};

static int av_check_attr(const struct fi_av_attr *attr)
{
	if (!attr || (unsigned int) attr->type > FI_AV_TABLE)
		return av_refuse(-FI_EINVAL,
				 "fi_av_open needs attributes with "
				 "the type FI_AV_TABLE or FI_AV_MAP");
	if ((unsigned int) attr->rx_ctx_bits > CONTEXT_BITS_MAX)
		return av_refuse(-FI_EINVAL, "rx_ctx_bits is from 0 to 32");
	if (!attr->name && attr->flags & FI_READ)
		return av_refuse(-FI_EINVAL, "FI_READ needs the name of a "
					     "shared address vector");
	if (attr->name && attr->flags & FI_AV_USER_ID)
		return av_refuse_ids();
	if (attr->flags & FI_EVENT)
		return av_refuse(-FI_ENOSYS,
				 "inserts are synchronous: open the "
				 "address vector without FI_EVENT");
	if (attr->flags & ~(FI_READ | FI_SYMMETRIC | FI_AV_USER_ID))
		return av_refuse(-FI_EBADFLAGS,
				 "fi_av_open takes no flags but FI_READ, "
				 "FI_SYMMETRIC and FI_AV_USER_ID");
	return 0;
}

/* An fi_addr_t means the same wherever the vector is mapped. */
static int av_share(struct smr_av *av, struct fi_av_attr *attr)
{
	size_t count = av->read_only ? 0 : MAX(attr->count, 1);
	int ret = smr_addr_share_open(attr->name, count, &av->table);

	if (!ret)
		attr->map_addr = smr_addr_share_array(av->table.share);
	return ret;
}

/* FI_AV_MAP is a table too. Only a shared AV needs the count: others grow. */
int smr_av_open(struct fid_domain *domain, struct fi_av_attr *attr,
		struct fid_av **out, void *context)
{
	struct smr_av *av;
	int ret = av_check_attr(attr);

	if (ret)
		return ret;
	av = calloc(1, sizeof(*av));
	if (!av)
		return -FI_ENOMEM;
	if (attr->type == FI_AV_UNSPEC)
		attr->type = FI_AV_TABLE;

	smr_fid_init(&av->fid.fid, FI_CLASS_AV, &av_fid_ops, context);
	av->fid.ops = &av_ops.ops;
	av->domain = owner_of(domain, struct smr_domain, fid);
	av->ids_set_later = attr->flags & FI_AV_USER_ID;
	av->read_only = attr->flags & FI_READ;
	smr_addr_table_init(&av->table);
	av->table.context_bits = attr->rx_ctx_bits;
	ret = attr->name ? av_share(av, attr) : 0;
	if (ret) {
		smr_addr_table_destroy(&av->table);
		free(av);
		return ret;
	}
	smr_ref_get(&av->domain->refs);
	*out = &av->fid;
	return 0;
}
