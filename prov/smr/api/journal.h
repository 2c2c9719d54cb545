/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef SMR_API_JOURNAL_H
#define SMR_API_JOURNAL_H

#include <rdma/fabric.h>

/* fi_open_ops() for an endpoint: the calls of fi_smr_journal(3). */
int smr_journal_ops_open(struct fid *fid, const char *name, uint64_t flags,
			 void **ops, void *context);

#endif
