/* SPDX-License-Identifier: BSD-2-Clause */
#include "api/alias.h"

#include <stdlib.h>

#include "api/object.h"
#include "base/log.h"
#include "util/fork_mutex.h"

/* Protects the alias list of every ep_fid. */
DEFINE_FORK_MUTEX(aliases)

struct alias {
	struct smr_ep_fid ep_fid;
	struct smr_ep_fid *origin; /* never an alias itself */
	struct dlist entry;
};

static struct alias *alias_of(struct fid *fid)
{
	return owner_of(fid, struct alias, ep_fid.fid.fid);
}

static struct fid *origin_of(struct fid *fid)
{
	return &alias_of(fid)->origin->fid.fid;
}

static int alias_close(struct fid *fid)
{
	aliases_lock();
	dlist_remove(&alias_of(fid)->entry);
	aliases_unlock();
	free(alias_of(fid));
	return 0;
}

static int alias_bind(struct fid *fid, struct fid *other, uint64_t flags)
{
	return origin_of(fid)->ops->bind(origin_of(fid), other, flags);
}

static int alias_control(struct fid *fid, int command, void *arg)
{
	if (command == FI_ENABLE)
		return fi_control(origin_of(fid), command, arg);
	return smr_ep_fid_control(&alias_of(fid)->ep_fid, command, arg);
}

static int alias_ops_open(struct fid *fid, const char *name, uint64_t flags,
			  void **ops, void *context)
{
	return fi_open_ops(origin_of(fid), name, flags, ops, context);
}

static struct fi_ops alias_fid_ops = {
	.size = sizeof(struct fi_ops),
	.close = alias_close,
	.bind = alias_bind,
	.control = alias_control,
	.ops_open = alias_ops_open,
};

static int open_alias(struct smr_ep_fid *ep_fid, const struct fi_alias *attr)
{
	struct alias *alias = smr_calloc_lines(sizeof(*alias));
	struct fid *fid = &ep_fid->fid.fid;
	uint64_t flags = attr->flags;
	int err;

	if (!alias)
		return smr_out_of_memory("an alias");
	alias->origin =
		fid->ops == &alias_fid_ops ? alias_of(fid)->origin : ep_fid;
	aliases_lock();
	alias->ep_fid = *ep_fid;
	dlist_append(&alias->origin->aliases, &alias->entry);
	aliases_unlock();
	dlist_init(&alias->ep_fid.aliases);
	alias->ep_fid.fid.fid.ops = &alias_fid_ops;
	err = smr_ep_fid_control(&alias->ep_fid, FI_SETOPSFLAG, &flags);
	if (err)
		alias_close(&alias->ep_fid.fid.fid);
	else
		*attr->fid = &alias->ep_fid.fid.fid;
	return err;
}

void smr_aliases_follow(struct smr_ep_fid *origin)
{
	aliases_lock();
	dlist_foreach(&origin->aliases, struct alias, alias, entry) {
		alias->ep_fid.tx.forced = origin->tx.forced;
		alias->ep_fid.rx.forced = origin->rx.forced;
		alias->ep_fid.directions = origin->directions;
		alias->ep_fid.is_disabled = origin->is_disabled;
		smr_ep_fid_configure(&alias->ep_fid);
	}
	aliases_unlock();
}

int smr_aliases_check_none(struct smr_ep_fid *origin)
{
	bool none;

	aliases_lock();
	none = dlist_empty(&origin->aliases);
	aliases_unlock();
	if (none)
		return 0;
	SMR_WARN(EP_CTRL, "the endpoint still has aliases: close them first\n");
	return -FI_EBUSY;
}

int smr_ep_fid_control(struct smr_ep_fid *ep_fid, int command, void *arg)
{
	switch (command) {
	case FI_GETOPSFLAG:
	case FI_SETOPSFLAG:
		return smr_ep_fid_op_flags(ep_fid, command, arg);
	case FI_ALIAS:
		return open_alias(ep_fid, arg);
	default:
		return -FI_ENOSYS;
	}
}
