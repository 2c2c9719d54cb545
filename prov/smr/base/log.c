/* SPDX-License-Identifier: BSD-2-Clause */
#include "base/log.h"

#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/fd.h"
#include "util/cancel.h"

#define LINE_SIZE 768

struct fi_provider smr_provider = {
	.name = "smr",
};

const char *smr_report_path;

/* One write, so that the lines of many processes stay whole. */
void smr_log_report(const char *format, ...)
{
	DEFER_CANCEL();
	char line[LINE_SIZE + 1];
	va_list args;
	int fd;

	if (!smr_report_path)
		return;
	va_start(args, format);
	vsnprintf(line, LINE_SIZE, format, args);
	va_end(args);
	strcat(line, "\n");
	fd = SMR_FD_OPEN(open(smr_report_path,
			      O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600));
	if (fd < 0 || write(fd, line, strlen(line)) < 0)
		FI_WARN(&smr_provider, FI_LOG_CORE,
			"cannot add to FI_SMR_REPORT_FILE: %s\n",
			smr_explain(fd < 0 ? fd : -errno));
	smr_fd_close(fd);
}

void smr_log_fallback(const char *format, ...)
{
	char line[LINE_SIZE];
	va_list args;

	va_start(args, format);
	vsnprintf(line, sizeof(line), format, args);
	va_end(args);
	SMR_WARN(CORE, "%s\n", line);
	smr_log_report("note %s", line);
}

void smr_tell_user(const char *format, ...)
{
	DEFER_CANCEL();
	char line[LINE_SIZE];
	va_list args;

	va_start(args, format);
	vsnprintf(line, sizeof(line), format, args);
	va_end(args);
	if (fi_log_enabled(&smr_provider, FI_LOG_WARN, FI_LOG_CORE))
		FI_WARN(&smr_provider, FI_LOG_CORE, "%s\n", line);
	else
		fprintf(stderr, "smr: %s\n", line);
	smr_log_report("note %s", line);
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

void smr_log_out_of_memory(const char *what)
{
	SMR_WARN(EP_DATA, "no room for %s: %s\n", what, smr_explain(FI_ENOMEM));
}
