/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef SMR_BASE_LIMITS_H
#define SMR_BASE_LIMITS_H

/* Sizes that fi_getinfo advertises and the data path relies on. */
#define SMR_IOV_LIMIT 4
#define SMR_INJECT_MAX 4096
#define SMR_TX_SIZE_MAX 65535
#define SMR_RX_SIZE_MAX (1 << 24)
#define SMR_CONTEXTS_MAX 256
#define SMR_MR_MAX (1 << 20)

#endif
