/* SPDX-License-Identifier: BSD-2-Clause */
#include <stdio.h>

#include "api/fabric.h"
#include "api/info.h"
#include "base/log.h"
#include "base/settings.h"

/* The plugin's entry point. */

__attribute__((visibility("default"))) struct fi_provider *fi_prov_ini(void);

/*
 * Runs in every libfabric process that can see the plugin, so it starts
 * nothing. There is no cleanup call: the plugin is never unmapped, and objects
 * that the application left open stay usable until the process ends.
 */
struct fi_provider *fi_prov_ini(void)
{
	unsigned int major = 0, minor = 0;

	sscanf(PACKAGE_VERSION, "%u.%u", &major, &minor);
	smr_provider.version = FI_VERSION(major, minor);
	/* The headers' version would hide smr from newer applications. */
	smr_provider.fi_version = fi_version();
	smr_provider.getinfo = smr_getinfo;
	smr_provider.fabric = smr_fabric_open;
	smr_settings_define();
	return &smr_provider;
}
