/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef SMR_BASE_SETTINGS_H
#define SMR_BASE_SETTINGS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The FI_SMR_* settings, read from the environment once per process. */

/* FI_SMR_METHOD: how payloads above the inject size travel. */
enum smr_method_setting {
	SMR_FORCE_NONE,	     /* "auto" */
	SMR_FORCE_SAR,	     /* "sar" */
	SMR_FORCE_SAR_NT,    /* "sar-nt" */
	SMR_FORCE_CMA,	     /* "cma" */
	SMR_FORCE_CMA_SPLIT, /* "cma-split" */
};

/* FI_SMR_YIELD: whether an empty poll gives its core away. */
enum smr_yield_setting {
	SMR_YIELD_AUTO,
	SMR_YIELD_NEVER,
	SMR_YIELD_ALWAYS,
};

/* FI_SMR_HUGEPAGES: a size or a hugetlbfs mount, or neither if unset. */
struct smr_pages {
	unsigned bits;
	const char *mount;
};

/* The FI_SMR_* variables, each named after its field. */
struct smr_settings {
	bool disable_cma;
	bool allow_ptrace;
	size_t inline_size;
	size_t inject_size;
	size_t eager_size;
	size_t cma_size;
	size_t deep_pool_after;
	size_t unexpected_limit;
	size_t tx_size;
	size_t rx_size;
	size_t spin_us;
	int method; /* enum smr_method_setting */
	int yield;  /* enum smr_yield_setting */
	struct smr_pages hugepages;
	const char *dir; /* NULL if unset */
	const char *journal_dir;
	size_t journal_limit;
	bool journal_headers_only;
	const char *report_file;
	bool mpich_workarounds;
	bool cuda;
	const char *network;
	const char *network_domain;
	size_t network_timeout;

	uint64_t given; /* a bit for each row of the table that the user set */
};

enum smr_setting_kind {
	SMR_SETTING_BOOL,   /* bool */
	SMR_SETTING_SIZE,   /* size_t from min to max; takes k, M and G */
	SMR_SETTING_CHOICE, /* int: an index into choices */
	SMR_SETTING_WORD,   /* const char *: printable, without spaces */
	SMR_SETTING_PAGES,  /* struct smr_pages */
	SMR_SETTING_PATH,   /* const char *: absolute */
};

struct smr_setting {
	const char *name; /* lower case, without FI_SMR_ */
	size_t offset;	  /* in struct smr_settings */
	enum smr_setting_kind kind;
	const char *fallback; /* the default, as a user writes it, or NULL */
	const char *help;
	size_t min;
	size_t max;
	const char *const *choices; /* ends with NULL */
};

/* Every setting, then one whose name is NULL. */
extern const struct smr_setting smr_setting_table[];

#define SMR_SETTING_PREFIX "FI_SMR_"

/* Set by the smr command, which warns of misspelt settings for a whole job. */
#define SMR_RUN_MARK "SMR_RUN"

struct smr_setting_name {
	char text[48];
};

/* The setting's variable, such as FI_SMR_METHOD. */
struct smr_setting_name smr_setting_name(const struct smr_setting *setting);

/*
 * Whether an entry of the environment looks like a setting and is none. Meant
 * is then the one that is spelt most like it, or empty.
 */
bool smr_setting_is_misspelt(const char *entry, struct smr_setting_name *meant);

/* Holds the defaults until smr_settings_load() has succeeded. */
extern struct smr_settings smr_settings;

/* Registers every setting with libfabric; for fi_prov_ini. */
void smr_settings_define(void);

/* Reads the environment, once. Names a bad value and gives -FI_EINVAL. */
int smr_settings_load(void);

/* Whether the user set this field of smr_settings, even to its default. */
bool smr_setting_is_given(const void *field);

#endif
