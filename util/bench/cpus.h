/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef SMR_BENCH_CPUS_H
#define SMR_BENCH_CPUS_H

#include <stdbool.h>

/* Two allowed CPUs, on different cores if possible. False if there is one. */
bool cpus_choose(int cpus[2]);

bool cpus_allowed(int cpu);
bool cpus_pin(int cpu);

#endif
