/* SPDX-License-Identifier: BSD-2-Clause */
/* Decides, once for the process, which network provider is the carrier. */
#ifndef SMR_NET_CHOICE_H
#define SMR_NET_CHOICE_H

#include <rdma/fabric.h>

/*
 * Returns NULL if no carrier is wanted, or if none can be found, which the user
 * is told. The caller must neither change nor free the result.
 */
struct fi_info *smr_carrier_info(void);

#endif
