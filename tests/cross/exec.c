/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Criterion runs each test by executing its own program again, which the host's
 * kernel cannot do with an aarch64 one. This puts the emulator in front.
 */
#include <errno.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#define ARGUMENTS_MAX 16

__attribute__((visibility("default"))) int
execve(const char *path, char *const argv[], char *const envp[])
{
	const char *emulator = getenv("SMR_TEST_EMULATOR");
	const char *words[ARGUMENTS_MAX] = {emulator, "-0", argv[0], path};

	for (int i = 1; argv[i]; i++) {
		if (i + 4 == ARGUMENTS_MAX) {
			errno = E2BIG;
			return -1;
		}
		words[i + 3] = argv[i];
	}
	return (int) syscall(SYS_execve, emulator, words, envp);
}
