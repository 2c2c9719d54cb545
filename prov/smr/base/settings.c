/* SPDX-License-Identifier: BSD-2-Clause */
#include "base/settings.h"

#include <limits.h>
#include <pthread.h>
#include <rdma/fi_errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/launcher.h"
#include "base/log.h"
#include "util/size.h"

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

static bool parse_word(const char *text, size_t max, const char **word)
{
	for (const char *c = text; *c; c++)
		if (*c <= ' ' || *c > '~')
			return false;
	*word = strlen(text) <= max ? strdup(text) : NULL;
	return *word;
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
	case SMR_SETTING_WORD:
		return parse_word(text, setting->max, field);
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
	else if (setting->kind == SMR_SETTING_WORD)
		snprintf(buf, size, "a name that fi_info prints");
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
	char values[128];

	setting_describe(setting, values, sizeof(values));
	/* With logging off, "no data available" is all the user would see. */
	smr_tell_user("%s=%s is not valid: unset it, or give %s",
		      smr_setting_name(setting).text,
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

static void warn_of_misspellings(void)
{
	struct smr_setting_name meant;

	for (char **entry = environ; entry && *entry; entry++)
		if (smr_setting_is_misspelt(*entry, &meant))
			smr_tell_user(
				"%s is no setting, and has no effect; %s%s",
				smr_quote(*entry, strcspn(*entry, "=")).text,
				*meant.text ? "perhaps you mean " :
					      "see man fi_smr",
				meant.text);
}

static void settings_read(void)
{
	struct smr_settings values = smr_settings;
	char *text;

	if (smr_launcher_rank() <= 0 && !getenv(SMR_RUN_MARK))
		warn_of_misspellings();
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
		smr_report_path = values.report_file;
	} else {
		free((char *) values.dir);
		free((char *) values.hugepages.mount);
		free((char *) values.journal_dir);
		free((char *) values.report_file);
		free((char *) values.network);
		free((char *) values.network_domain);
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
