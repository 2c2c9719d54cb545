/* SPDX-License-Identifier: BSD-2-Clause */
#include "api/journal.h"

#include <string.h>

#include "api/ep_fid.h"
#include "base/log.h"
#include "journal/position.h"

static int check_array(const struct fi_smr_run *runs, const size_t *count)
{
	if (count && (runs || !*count))
		return 0;
	SMR_WARN(EP_CTRL, "give a count, and an array of that many runs\n");
	return -FI_EINVAL;
}

static int journal_restore(struct fid_ep *ep, const struct fi_smr_run *runs,
			   size_t count)
{
	int err = check_array(runs, &count);

	return err ? err :
		     smr_position_restore(smr_ep_fid_of(ep)->ctx, runs, count);
}

static int journal_position(struct fid_ep *ep, struct fi_smr_run *runs,
			    size_t *count)
{
	struct smr_ep_ctx *ctx = smr_ep_fid_of(ep)->ctx;
	int err = check_array(runs, count);
	struct smr_lock *held;

	if (err)
		return err;
	held = smr_lock(ctx->lock);
	err = smr_position_read(ctx, runs, count);
	smr_unlock(held);
	return err;
}

static int journal_trim(struct fid_ep *ep, const struct fi_smr_run *runs,
			size_t count)
{
	struct smr_ep_ctx *ctx = smr_ep_fid_of(ep)->ctx;
	int err = check_array(runs, &count);
	struct smr_lock *held;

	if (err)
		return err;
	held = smr_lock(ctx->lock);
	err = smr_position_trim(ctx, runs, count);
	smr_unlock(held);
	return err;
}

static struct fi_smr_journal_ops journal_ops = {
	.size = sizeof(struct fi_smr_journal_ops),
	.restore = journal_restore,
	.position = journal_position,
	.trim = journal_trim,
};

int smr_journal_ops_open(struct fid *fid, const char *name, uint64_t flags,
			 void **ops, void *context)
{
	if (!name || strcmp(name, FI_SMR_JOURNAL_OPS) != 0)
		return -FI_ENOSYS;
	if (flags)
		return -FI_EBADFLAGS;
	*ops = &journal_ops;
	return 0;
}
