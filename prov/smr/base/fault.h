/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef SMR_BASE_FAULT_H
#define SMR_BASE_FAULT_H

/*
 * Names a protocol step at which a test build can kill or stop the process.
 * It is nothing in the plugin that users install.
 */
#ifdef SMR_FAULT_POINTS
void smr_fault_point(const char *name);
#define SMR_FAULT(name) smr_fault_point(name)
#else
#define SMR_FAULT(name) ((void) 0)
#endif

#endif
