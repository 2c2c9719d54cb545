/* SPDX-License-Identifier: BSD-2-Clause */
/* fi_getopt, fi_setopt and fi_cancel. */
#ifndef SMR_API_EP_OPT_H
#define SMR_API_EP_OPT_H

#include <rdma/fabric.h>

int smr_option_give(size_t size, void *value, size_t *len);

int smr_ep_getopt(struct fid *fid, int level, int name, void *value,
		  size_t *len);

int smr_ep_setopt(struct fid *fid, int level, int name, const void *value,
		  size_t len);

#endif
