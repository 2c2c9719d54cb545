/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef SMR_BASE_FAULT_H
#define SMR_BASE_FAULT_H

/*
 * Names a protocol step at which a test build can kill or stop the process.
 * It is nothing in the plugin that users install.
 */
#ifdef SMR_FAULT_POINTS
void smr_fault_point(const char *name);
/* The section lists every point, so that a test can demand them all. */
#define SMR_FAULT(name)                                                      \
	do {                                                                 \
		static const char *const point_                              \
			__attribute__((used, section("smr_points"))) = name; \
		smr_fault_point(point_);                                     \
	} while (0)
#else
#define SMR_FAULT(name) ((void) 0)
#endif

#endif
