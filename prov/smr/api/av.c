/* SPDX-License-Identifier: BSD-2-Clause */
#include "api/av.h"

#include <ctype.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "api/compat.h"
#include "api/node.h"
#include "api/nosys.h"
#include "api/object.h"
#include "base/log.h"
#include "util/compiler.h"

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

/* Passes on the result of a table call, and explains a failure. */
static int av_explain(int ret, fi_addr_t addr)
{
	if (ret)
		SMR_WARN(AV,
			 "fi_addr %#" PRIx64 " is not in the address vector: "
			 "it was never inserted, or has been removed\n",
			 addr);
	return ret;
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
	return 0;
}

/* Settles the next address: a name, or the error met in reading it. */
static void batch_add(struct batch *batch, const struct smr_name *name, int ret)
{
	static const fi_addr_t no_id = FI_ADDR_NOTAVAIL;
	const fi_addr_t *id = batch->av->ids_set_later ? &no_id : NULL;
	fi_addr_t addr = FI_ADDR_NOTAVAIL;
	size_t i = batch->done++;

	if (batch->flags & FI_AV_USER_ID)
		id = &batch->addrs[i];
	if (!ret)
		ret = smr_addr_table_insert(&batch->av->table, name, id, &addr);
	if (batch->addrs)
		batch->addrs[i] = addr;
	if (batch->flags & FI_SYNC_ERR)
		batch->statuses[i] = -ret;
	batch->inserted += !ret;
}

/*
 * Finds the next of several strings, packed or padded. Padding ends at the size
 * of a name, so that an empty slot is an error and does not shift the others.
 * After an overlong string there is no telling, which gives NULL.
 */
static const char *text_next(const char *text)
{
	size_t at = strnlen(text, SMR_NAME_SIZE);

	if (at == SMR_NAME_SIZE)
		return NULL;
	while (at < SMR_NAME_SIZE && !text[at])
		at++;
	return text + at;
}

static int av_insert(struct fid_av *fid, const void *names, size_t count,
		     fi_addr_t *addrs, uint64_t flags, void *context)
{
	struct batch batch = {av_of(fid), addrs, flags, .statuses = context};
	const char *text = names;
	struct smr_name name;
	int ret = batch_check(&batch, count);

	if (ret)
		return ret;
	if (count && !names)
		return av_refuse(-FI_EINVAL, "the addresses are missing");

	for (size_t i = 0; i < count; i++) {
		if (i && text)
			text = text_next(text);
		ret = text ? smr_name_parse(&name, text, SMR_NAME_SIZE) :
			     -FI_EINVAL;
		batch_add(&batch, &name, ret);
	}
	return batch.inserted;
}

static void batch_add_service(struct batch *batch, const char *node,
			      const char *service)
{
	struct smr_name name;
	int ret = smr_node_resolve(node, service, &name);

	if (!ret && smr_name_equal(&name, &smr_name_any))
		ret = av_refuse(-FI_EINVAL, "a machine alone names no "
					    "endpoint: give a service too");
	batch_add(batch, &name, ret);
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

/* A bad address is reported, and does not keep the others in. */
static int av_remove(struct fid_av *fid, fi_addr_t *addrs, size_t count,
		     uint64_t flags)
{
	struct smr_addr_table *table = &av_of(fid)->table;
	int ret = 0;

	if (flags)
		return av_refuse(-FI_EBADFLAGS, "fi_av_remove takes no flags");
	for (size_t i = 0; i < count; i++) {
		if (smr_addr_table_remove(table, addrs[i]))
			ret = av_explain(-FI_EINVAL, addrs[i]);
	}
	return ret;
}

void smr_av_copy_name(const struct smr_name *name, void *buf, size_t *len)
{
	if (buf)
		memcpy(buf, name, MIN(*len, sizeof(*name)));
	*len = sizeof(*name);
}

static int av_lookup(struct fid_av *fid, fi_addr_t addr, void *buf, size_t *len)
{
	struct smr_name name;
	int ret = smr_addr_table_name(&av_of(fid)->table, addr, &name);

	if (!ret)
		smr_av_copy_name(&name, buf, len);
	return av_explain(ret, addr);
}

/* The address need not be valid, and the result is always fit to print. */
static const char *av_straddr(struct fid_av *fid, const void *addr, char *buf,
			      size_t *len)
{
	const char *raw = addr;
	char text[SMR_NAME_SIZE] = "";

	for (size_t i = 0; i < sizeof(text) - 1 && raw[i]; i++)
		text[i] = raw[i] >= ' ' && raw[i] <= '~' ? raw[i] : '?';
	*len = snprintf(buf, buf ? *len : 0, "%s", text) + 1;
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
	if (attr->name || attr->flags & FI_READ)
		return av_refuse(-FI_ENOSYS,
				 "address vectors cannot be shared: "
				 "open one without a name");
	if (attr->flags & FI_EVENT)
		return av_refuse(-FI_ENOSYS,
				 "inserts are synchronous: open the "
				 "address vector without FI_EVENT");
	if (attr->flags & ~(FI_SYMMETRIC | FI_AV_USER_ID))
		return av_refuse(-FI_EBADFLAGS,
				 "fi_av_open takes no flags but FI_SYMMETRIC "
				 "and FI_AV_USER_ID");
	return 0;
}

/* A map is a table too, and the count is ignored: the table grows. */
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
	smr_addr_table_init(&av->table);
	smr_ref_get(&av->domain->refs);
	*out = &av->fid;
	return 0;
}
