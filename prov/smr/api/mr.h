/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef SMR_API_MR_H
#define SMR_API_MR_H

#include <rdma/fi_domain.h>

/* Memory registration: the calls of fi_mr(3), over mem/keys.h. */

extern struct fi_ops_mr smr_mr_ops;

int smr_mr_map_raw_key(const struct fi_mr_map_raw *map);

#endif
