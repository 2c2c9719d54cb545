/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef SMR_API_HEAP_H
#define SMR_API_HEAP_H

#include <rdma/fi_ext_smr.h>

/* The calls of fi_smr_heap(3). All domains of a process share one heap. */

extern struct fi_smr_heap_ops smr_heap_ops;

#endif
