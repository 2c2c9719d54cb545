/* SPDX-License-Identifier: BSD-2-Clause */
#include "base/log.h"

#include <stdarg.h>
#include <stdio.h>

#include "util/cancel.h"

struct fi_provider smr_provider = {
	.name = "smr",
};

void smr_tell_user(const char *format, ...)
{
	DEFER_CANCEL();
	char line[768];
	va_list args;

	va_start(args, format);
	vsnprintf(line, sizeof(line), format, args);
	va_end(args);
	if (fi_log_enabled(&smr_provider, FI_LOG_WARN, FI_LOG_CORE))
		FI_WARN(&smr_provider, FI_LOG_CORE, "%s\n", line);
	else
		fprintf(stderr, "smr: %s\n", line);
}

struct smr_quoted smr_quote(const char *text, size_t len)
{
	struct smr_quoted quoted;
	char *out = quoted.text;
	const char *last = out + sizeof(quoted.text) - sizeof("\\xff\"...");
	size_t i;

	*out++ = '"';
	for (i = 0; i < len && text[i] && out <= last; i++) {
		unsigned char c = text[i];

		if (c < ' ' || c > '~' || c == '"' || c == '\\')
			out += sprintf(out, "\\x%02x", c);
		else
			*out++ = c;
	}
	sprintf(out, "\"%s", i < len && text[i] ? "..." : "");
	return quoted;
}
