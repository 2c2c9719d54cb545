/* SPDX-License-Identifier: BSD-2-Clause */
#include "base/settings.h"

#include <ctype.h>
#include <limits.h>
#include <pthread.h>
#include <rdma/fi_errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/limits.h"
#include "base/log.h"
#include "util/size.h"

#define SETTING(field, type) \
#field, offsetof(struct smr_settings, field), SMR_SETTING_##type

/* Each word for false is followed by its opposite. */
static const char *const booleans[] = {
	"0", "1", "no", "yes", "off", "on", "false", "true", NULL,
};

static const char *const methods[] = {
	[SMR_PIN_NONE] = "auto",	   [SMR_PIN_SAR] = "sar",
	[SMR_PIN_SAR_STREAM] = "sar-nt",   [SMR_PIN_CMA] = "cma",
	[SMR_PIN_CMA_SPLIT] = "cma-split", NULL,
};

static const char *const yields[] = {
	[SMR_YIELD_AUTO] = "auto",
	[SMR_YIELD_NEVER] = "never",
	[SMR_YIELD_ALWAYS] = "always",
	NULL,
};

const struct smr_setting smr_setting_table[] = {
	{SETTING(disable_cma, BOOL), "0",
	 "Never copy directly between processes with cross memory attach",
	 .choices = booleans},
	{SETTING(allow_ptrace, BOOL), "0",
	 "Let the user's other processes attach to this one (PR_SET_PTRACER), "
	 "so that cross memory attach works under Yama",
	 .choices = booleans},
	{SETTING(inline_size, SIZE), "4096",
	 "Largest payload carried in the command queue; above 768 bytes, not "
	 "in a burst",
	 .max = SMR_INJECT_MAX},
	{SETTING(inject_size, SIZE), "4096",
	 "Largest payload that the inject calls take", .min = 64,
	 .max = SMR_INJECT_MAX},
	{SETTING(eager_size, SIZE), "64k",
	 "How much of a long payload is sent through the SAR pool before the "
	 "receiver asks for it",
	 .max = 1 << 30},
	{SETTING(cma_size, SIZE), "16k",
	 "Smallest payload for which cross memory attach is considered",
	 .max = SSIZE_MAX},
	{SETTING(deep_pool_after, SIZE), "4M",
	 "Bytes of longer payloads that a near peer is sent before it is asked "
	 "for 2 MiB of faster buffers",
	 .max = SSIZE_MAX},
	{SETTING(unexpected_limit, SIZE), "256M",
	 "Most memory that an endpoint spends on messages that no receive has "
	 "matched; the default grows while the endpoint waits for another",
	 .max = SSIZE_MAX},
	{SETTING(tx_size, SIZE), "4096",
	 "Transmit operations that may be outstanding, unless the hints say; "
	 "the default leaves out messages",
	 .min = 1, .max = SMR_TX_SIZE_MAX},
	{SETTING(rx_size, SIZE), "1M",
	 "Receives that may be posted, unless the hints say; the default "
	 "refuses none",
	 .min = 1, .max = SMR_RX_SIZE_MAX},
	{SETTING(spin_us, SIZE), "50",
	 "Microseconds that a blocking call polls before it sleeps",
	 .max = 10000000},
	{SETTING(method, CHOICE), "auto",
	 "How payloads above the inject size travel", .choices = methods},
	{SETTING(yield, CHOICE), "auto",
	 "Whether an empty poll gives its core away", .choices = yields},
	{SETTING(hugepages, PAGES), NULL,
	 "Huge pages for regions and their pools, and for FI_SMR_HUGE",
	 .max = PATH_MAX - 1},
	{SETTING(dir, PATH), NULL,
	 "Directory for the endpoints' sockets, for containers that do not "
	 "share a network namespace",
	 .max = PATH_MAX - 1},
	{SETTING(journal_dir, PATH), NULL,
	 "Directory in which each endpoint records every message that it sends",
	 .max = PATH_MAX - 1},
	{SETTING(journal_limit, SIZE), "0",
	 "Most disk space for one endpoint's journal, or 0 for no limit",
	 .max = SSIZE_MAX},
	{SETTING(journal_headers_only, BOOL), "0",
	 "Leave payloads out of the journal, which then cannot be replayed",
	 .choices = booleans},
	{0},
};

struct smr_settings smr_settings;

static int load_status;

static bool parse_choice(const char *const *choices, const char *text,
			 int *choice)
{
	for (*choice = 0; choices[*choice]; ++*choice) {
		if (!strcasecmp(text, choices[*choice]))
			return true;
	}
	return false;
}

static bool parse_path(const char *text, size_t max, const char **path)
{
	if (text[0] != '/' || strlen(text) > max)
		return false;
	/* The environment may change; the copy is kept for good. */
	*path = strdup(text);
	return *path;
}

static bool parse_pages(const char *text, size_t max, struct smr_pages *pages)
{
	size_t size;

	if (!size_parse(text, &size))
		return parse_path(text, max, &pages->mount);
	if (size < 64 << 10 || size & (size - 1))
		return false;
	pages->bits = (unsigned) __builtin_ctzl(size);
	return true;
}

/* On failure the field holds nothing of use. */
static bool setting_parse(const struct smr_setting *setting, const char *text,
			  struct smr_settings *values)
{
	void *field = (char *) values + setting->offset;
	size_t *size = field;
	int choice;

	switch (setting->kind) {
	case SMR_SETTING_BOOL:
		if (!parse_choice(setting->choices, text, &choice))
			return false;
		*(bool *) field = choice % 2;
		return true;
	case SMR_SETTING_SIZE:
		return size_parse(text, size) && *size >= setting->min &&
		       *size <= setting->max;
	case SMR_SETTING_CHOICE:
		return parse_choice(setting->choices, text, field);
	case SMR_SETTING_PAGES:
		return parse_pages(text, setting->max, field);
	case SMR_SETTING_PATH:
		return parse_path(text, setting->max, field);
	}
	return false;
}

/* Says which values the setting takes. */
static void setting_describe(const struct smr_setting *setting, char *buf,
			     size_t size)
{
	const char *const *choice = setting->choices;
	size_t len = 0;

	if (setting->kind == SMR_SETTING_PATH)
		snprintf(buf, size, "an absolute path");
	else if (setting->kind == SMR_SETTING_PAGES)
		snprintf(buf, size,
			 "a page size such as 2M, or the absolute path of a "
			 "hugetlbfs mount");
	else if (setting->kind == SMR_SETTING_SIZE && setting->max == SSIZE_MAX)
		snprintf(buf, size, "a size such as 512, 64k or 4M");
	else if (setting->kind == SMR_SETTING_SIZE)
		snprintf(buf, size, "a number from %zu to %zu", setting->min,
			 setting->max);

	for (; choice && *choice && len < size; choice++)
		len += snprintf(buf + len, size - len, "%s%s",
				len ? ", " : "one of ", *choice);
}

static void setting_refuse(const struct smr_setting *setting, const char *text)
{
	char name[32] = "", values[128];

	for (size_t i = 0; setting->name[i] && i < sizeof(name) - 1; i++)
		name[i] = toupper((unsigned char) setting->name[i]);
	setting_describe(setting, values, sizeof(values));
	/* With logging off, "no data available" is all the user would see. */
	smr_tell_user("FI_SMR_%s=%s is not valid: unset it, or give %s", name,
		      smr_quote(text, SIZE_MAX).text, values);
}

__attribute__((constructor)) static void settings_set_defaults(void)
{
	for (const struct smr_setting *s = smr_setting_table; s->name; s++) {
		if (s->fallback)
			setting_parse(s, s->fallback, &smr_settings);
	}
}

/* All are strings to libfabric, which would read "4k" as 4. */
void smr_settings_define(void)
{
	char values[128];

	for (const struct smr_setting *s = smr_setting_table; s->name; s++) {
		setting_describe(s, values, sizeof(values));
		fi_param_define(&smr_provider, s->name, FI_PARAM_STRING,
				"%s: %s (default: %s)", s->help, values,
				s->fallback ? s->fallback : "unset");
	}
}

static void settings_read(void)
{
	struct smr_settings values = smr_settings;
	char *text;

	for (const struct smr_setting *s = smr_setting_table; s->name; s++) {
		if (fi_param_get_str(&smr_provider, s->name, &text) || !*text)
			continue;
		values.given |= UINT64_C(1) << (s - smr_setting_table);
		if (!setting_parse(s, text, &values)) {
			setting_refuse(s, text);
			load_status = -FI_EINVAL;
		}
	}
	if (!load_status) {
		smr_settings = values;
	} else {
		free((char *) values.dir);
		free((char *) values.hugepages.mount);
		free((char *) values.journal_dir);
	}
}

bool smr_setting_is_given(const void *field)
{
	size_t offset = (const char *) field - (const char *) &smr_settings;
	unsigned row = 0;

	while (smr_setting_table[row].offset != offset)
		row++;
	return smr_settings.given >> row & 1;
}

int smr_settings_load(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, settings_read);
	return load_status;
}
