/* SPDX-License-Identifier: BSD-2-Clause */
/* Settings: either all are within their bounds, or none has changed. */
#include "fuzz.h"

/* smr_settings_load() reads only once, so this reaches behind it. */
#include "base/setting_table.c" /* NOLINT(bugprone-suspicious-include) */
#include "base/settings.c"	/* NOLINT(bugprone-suspicious-include) */

static char *texts[ARRAY_SIZE(smr_setting_table)];

/* Stands in for libfabric's, which reads the environment. */
int fi_param_get(struct fi_provider *provider, const char *param_name,
		 void *value)
{
	size_t i = 0;

	while (strcmp(smr_setting_table[i].name, param_name))
		i++;
	*(char **) value = texts[i];
	return texts[i] ? 0 : -FI_ENODATA;
}

static void check_bounds(const struct smr_setting *setting)
{
	const void *field = (const char *) &smr_settings + setting->offset;
	const size_t *size = field;
	const char *const *path = field;
	const int *choice = field;

	if (setting->kind == SMR_SETTING_SIZE)
		RIG_CHECK(*size >= setting->min && *size <= setting->max);
	if (setting->kind == SMR_SETTING_CHOICE)
		RIG_CHECK(*choice >= 0 && setting->choices[*choice]);
	if (setting->kind == SMR_SETTING_WORD && *path) {
		RIG_CHECK(strlen(*path) <= setting->max);
		free((char *) *path);
	}
	if (setting->kind == SMR_SETTING_PAGES)
		path = &((const struct smr_pages *) field)->mount;
	if (setting->kind >= SMR_SETTING_PAGES && *path) {
		RIG_CHECK(**path == '/' && strlen(*path) <= setting->max);
		free((char *) *path);
	}
}

void fuzz_one(struct fuzz_input *input)
{
	struct smr_settings before;

	memset(&smr_settings, 0, sizeof(smr_settings));
	settings_set_defaults();
	memcpy(&before, &smr_settings, sizeof(before));
	while (input->left) {
		char **text = &texts[fuzz_byte(input) % ARRAY_SIZE(texts)];

		free(*text);
		*text = fuzz_string(input);
	}
	load_status = 0;
	settings_read();
	RIG_CHECK(!load_status ||
		  !memcmp((char *) &before, (char *) &smr_settings,
			  sizeof(before)));
	for (size_t i = 0; i < ARRAY_SIZE(texts); i++) {
		if (smr_setting_table[i].name)
			check_bounds(&smr_setting_table[i]);
		free(texts[i]);
		texts[i] = NULL;
	}
}
