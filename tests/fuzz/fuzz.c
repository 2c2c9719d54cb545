/* SPDX-License-Identifier: BSD-2-Clause */
#include "fuzz.h"

#include <poll.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/log.h"
#include "base/service.h"
#include "base/settings.h"

int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* tests/fuzz/run starts each target in a directory that it then removes. */
int LLVMFuzzerInitialize(int *argc, char ***argv)
{
	mkdir("sockets", S_IRWXU);
	smr_settings.dir = "sockets";
	return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	fuzz_one(&(struct fuzz_input){data, size});
	return 0;
}

/* These two stand in for libfabric's. */
int fi_log_enabled(const struct fi_provider *prov, enum fi_log_level level,
		   enum fi_log_subsys subsys)
{
	return prov == &smr_provider;
}

void fi_log(const struct fi_provider *prov, enum fi_log_level level,
	    enum fi_log_subsys subsys, const char *func, int line,
	    const char *fmt, ...)
{
	char text[1024];
	va_list args;

	va_start(args, fmt);
	vsnprintf(text, sizeof(text), fmt, args);
	va_end(args);
	for (const char *c = text; *c; c++)
		RIG_CHECK((*c >= ' ' && *c <= '~') || (*c == '\n' && !c[1]));
}

void fuzz_read(struct fuzz_input *input, void *to, size_t len)
{
	size_t there = MIN(len, input->left);

	memset(to, 0, len);
	if (there)
		memcpy(to, input->at, there);
	input->at += there;
	input->left -= there;
}

uint8_t fuzz_byte(struct fuzz_input *input)
{
	uint8_t byte;

	fuzz_read(input, &byte, sizeof(byte));
	return byte;
}

uint64_t fuzz_number(struct fuzz_input *input)
{
	unsigned kind = fuzz_byte(input);
	uint64_t number = 0;

	if (kind < 96)
		return kind % 24;
	if (kind < 224)
		return (UINT64_C(1) << kind % 21) + kind / 32 % 3 - 1;
	fuzz_read(input, &number, 1 << kind % 4);
	return kind & 4 ? -number : number;
}

char *fuzz_string(struct fuzz_input *input)
{
	size_t len = strnlen((const char *) input->at, input->left);
	char *text = malloc(len + 1);

	RIG_CHECK(text);
	fuzz_read(input, text, len + 1);
	return text;
}

void fuzz_damage(struct fuzz_input *input, uint8_t *bytes, size_t len)
{
	while (input->left) {
		size_t at = fuzz_byte(input) % len;

		fuzz_read(input, bytes + at, 1 + fuzz_byte(input) % 24);
	}
}

int fuzz_count_fds(void)
{
	struct pollfd fds[64];
	int count = 0;

	for (int fd = 0; fd < (int) ARRAY_SIZE(fds); fd++)
		fds[fd] = (struct pollfd){.fd = fd};
	/* This waits for the service thread to finish what it has begun. */
	smr_service_lock();
	while (poll(fds, ARRAY_SIZE(fds), 0) < 0)
		;
	smr_service_unlock();
	for (size_t i = 0; i < ARRAY_SIZE(fds); i++)
		count += fds[i].revents != POLLNVAL;
	return count;
}
