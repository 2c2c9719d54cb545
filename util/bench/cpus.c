/* SPDX-License-Identifier: BSD-2-Clause */
#include "bench/cpus.h"

#include <sched.h>
#include <stdio.h>

/* Names a core by its first hardware thread. */
static int core_of(int cpu)
{
	char path[96];
	FILE *file;
	int first;

	snprintf(path, sizeof(path),
		 "/sys/devices/system/cpu/cpu%d/topology/thread_siblings_list",
		 cpu);
	file = fopen(path, "re");
	if (!file)
		return cpu;
	if (fscanf(file, "%d", &first) != 1)
		first = cpu;
	fclose(file);
	return first;
}

bool cpus_allowed(int cpu)
{
	cpu_set_t set;

	return !sched_getaffinity(0, sizeof(set), &set) && CPU_ISSET(cpu, &set);
}

bool cpus_choose(int cpus[2])
{
	int found = 0;

	for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
		if (!cpus_allowed(cpu))
			continue;
		if (found < 2)
			cpus[found++] = cpu;
		if (core_of(cpu) != core_of(cpus[0])) {
			cpus[1] = cpu;
			break;
		}
	}
	return found == 2;
}

bool cpus_pin(int cpu)
{
	cpu_set_t set;

	CPU_ZERO(&set);
	CPU_SET(cpu, &set);
	return !sched_setaffinity(0, sizeof(set), &set);
}
