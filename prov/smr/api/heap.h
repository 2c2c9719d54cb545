/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef SMR_API_HEAP_H
#define SMR_API_HEAP_H

#include <rdma/fi_ext_smr.h>

extern struct fi_smr_heap_ops smr_heap_ops;

#endif
