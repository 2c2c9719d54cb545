/* SPDX-License-Identifier: BSD-2-Clause */
#include "plugin.h"

#include <ctype.h>
#include <rdma/fi_ext.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/settings.h"

struct plugin plugin;

static char log_text[1 << 16];

static int log_enabled(const struct fi_provider *provider,
		       enum fi_log_level level, enum fi_log_subsys subsystem,
		       uint64_t flags)
{
	return level <= FI_LOG_INFO;
}

static int log_ready(const struct fi_provider *provider,
		     enum fi_log_level level, enum fi_log_subsys subsystem,
		     uint64_t flags, uint64_t *showtime)
{
	return 0;
}

static void log_keep(const struct fi_provider *provider,
		     enum fi_log_level level, enum fi_log_subsys subsystem,
		     const char *function, int line, const char *text)
{
	size_t len = strlen(log_text);

	if (!strcmp(provider->name, "smr"))
		snprintf(log_text + len, sizeof(log_text) - len, "%s", text);
}

bool plugin_logged(const char *text)
{
	if (!strstr(log_text, text))
		return false;
	log_text[0] = '\0';
	return true;
}

static void settings_unset(void)
{
	char name[64];

	for (const struct smr_setting *s = smr_setting_table; s->name; s++) {
		snprintf(name, sizeof(name), "FI_SMR_%s", s->name);
		for (char *c = name; *c; c++)
			*c = toupper((unsigned char) *c);
		unsetenv(name);
	}
}

void plugin_setup(void)
{
	static struct fi_ops_log log_ops = {
		.size = sizeof(log_ops),
		.enabled = log_enabled,
		.ready = log_ready,
		.log = log_keep,
	};
	static struct fid_logging logging = {.ops = &log_ops};

	settings_unset();
	setenv("FI_PROVIDER_PATH", PLUGIN_DIR, 1);
	/* Keeps the other providers from probing hardware and networks. */
	setenv("FI_PROVIDER", "smr", 1);
	cr_assert_eq(fi_import_log(fi_version(), 0, &logging), 0);

	plugin.hints = fi_allocinfo();
	cr_assert_not_null(plugin.hints);
	plugin.hints->fabric_attr->prov_name = strdup("smr");
}

void plugin_teardown(void)
{
	if (plugin.domain)
		cr_expect_eq(fi_close(&plugin.domain->fid), 0);
	if (plugin.fabric)
		cr_expect_eq(fi_close(&plugin.fabric->fid), 0);
	fi_freeinfo(plugin.info);
	fi_freeinfo(plugin.hints);
}

int plugin_getinfo(const char *node, const char *service, uint64_t flags)
{
	fi_freeinfo(plugin.info);
	plugin.info = NULL;
	return fi_getinfo(fi_version(), node, service, flags, plugin.hints,
			  &plugin.info);
}

void plugin_open(void)
{
	cr_assert_eq(plugin_getinfo(NULL, NULL, 0), 0);
	cr_assert_eq(fi_fabric(plugin.info->fabric_attr, &plugin.fabric, NULL),
		     0);
	cr_assert_eq(
		fi_domain(plugin.fabric, plugin.info, &plugin.domain, NULL), 0);
}
