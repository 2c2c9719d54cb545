/* SPDX-License-Identifier: BSD-2-Clause */
/* The names, defaults and bounds of the settings. The command links it too. */
#include <ctype.h>
#include <limits.h>
#include <string.h>
#include <strings.h>

#include "base/limits.h"
#include "base/settings.h"
#include "util/compiler.h"

#define SETTING(field, type) \
#field, offsetof(struct smr_settings, field), SMR_SETTING_##type

/* Each word for false is followed by its opposite. */
static const char *const booleans[] = {
	"0", "1", "no", "yes", "off", "on", "false", "true", NULL,
};

static const char *const methods[] = {
	[SMR_FORCE_NONE] = "auto",	     [SMR_FORCE_SAR] = "sar",
	[SMR_FORCE_SAR_NT] = "sar-nt",	     [SMR_FORCE_CMA] = "cma",
	[SMR_FORCE_CMA_SPLIT] = "cma-split", NULL,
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
	{SETTING(report_file, PATH), NULL,
	 "File to which each endpoint adds its traffic, stalls and fall-backs",
	 .max = PATH_MAX - 1},
	{SETTING(mpich_workarounds, BOOL), "1",
	 "Avoid faults of MPICH's, on the endpoints that it opens",
	 .choices = booleans},
	{SETTING(cuda, BOOL), "0",
	 "Take CUDA buffers, through the driver that is installed",
	 .choices = booleans},
	{SETTING(network, WORD), NULL,
	 "The provider that carries traffic to other machines, or auto, or "
	 "none; if unset, auto when the launcher reports other hosts",
	 .max = 63},
	{SETTING(network_domain, WORD), NULL,
	 "The interface or device that this provider uses", .max = 255},
	{SETTING(network_timeout, SIZE), "30",
	 "Seconds after which a silent peer on another machine counts as dead, "
	 "or 0 for never",
	 .max = 1000000},
	{0},
};

/* The length of the part in which two names differ, between common ends. */
static size_t difference(const char *a, size_t a_len, const char *b)
{
	size_t b_len = strlen(b);

	for (; a_len && b_len && !strncasecmp(a, b, 1); a++, b++)
		a_len--, b_len--;
	while (a_len && b_len && !strncasecmp(a + a_len - 1, b + b_len - 1, 1))
		a_len--, b_len--;
	return MAX(a_len, b_len);
}

bool smr_setting_is_misspelt(const char *entry, struct smr_setting_name *meant)
{
	const char *name = entry + strlen(SMR_SETTING_PREFIX);
	size_t len, least;

	if (strncmp(entry, SMR_SETTING_PREFIX, strlen(SMR_SETTING_PREFIX)))
		return false;
	len = strcspn(name, "=");
	least = 2 + len / 5;
	*meant = (struct smr_setting_name){""};
	for (const struct smr_setting *s = smr_setting_table; s->name; s++) {
		size_t differing = difference(name, len, s->name);

		if (differing < least) {
			least = differing;
			*meant = smr_setting_name(s);
		}
	}
	return least || strncmp(entry, meant->text, strlen(meant->text));
}

struct smr_setting_name smr_setting_name(const struct smr_setting *setting)
{
	struct smr_setting_name name = {SMR_SETTING_PREFIX};
	char *out = name.text + strlen(SMR_SETTING_PREFIX);

	for (const char *c = setting->name; *c; c++)
		*out++ = (char) toupper((unsigned char) *c);
	return name;
}
