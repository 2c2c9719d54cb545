/* SPDX-License-Identifier: BSD-2-Clause */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

#include "faults.h"
#include "harness/check.h"

void faults_select(void)
{
	setenv("FI_PROVIDER_PATH", FAULTS_PLUGIN_DIR, 1);
}

const struct faults *faults_find(void)
{
	static const struct faults *faults;
	void *plugin;

	if (faults)
		return faults;
	plugin = dlopen(FAULTS_PLUGIN_DIR "/libsmr-fi.so",
			RTLD_NOW | RTLD_NOLOAD);
	faults = plugin ? dlsym(plugin, "smr_faults") : NULL;
	if (!faults)
		ft_fail("libfabric has not loaded the plugin in %s",
			FAULTS_PLUGIN_DIR);
	return faults;
}

void faults_arm(const char *action, const char *name, unsigned passage)
{
	char plan[96];

	snprintf(plan, sizeof(plan), "%s:%s:%u", action, name, passage);
	ft_note("SMR_FAULT=%s", plan);
	setenv("SMR_FAULT", plan, 1);
	faults_find()->rearm();
}

void faults_disarm(void)
{
	unsetenv("SMR_FAULT");
	faults_find()->rearm();
}
