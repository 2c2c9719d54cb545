/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * For steps-aside: says who served a large buffer. Given an argument, it also
 * writes beyond the buffer, which a checker must notice.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define LEN 100000

#ifdef OWN_FREE
void __libc_free(void *buf);

void free(void *buf)
{
	__libc_free(buf);
}
#endif

int main(int argc, char **argv)
{
	void (*volatile release)(void *buf) = free;
	volatile char *buf = malloc(LEN);
	FILE *maps = fopen("/proc/self/maps", "r");
	const char *server = "the usual allocator";
	char line[512];

	while (maps && fgets(line, sizeof(line), maps))
		if (strstr(line, "smr-malloc"))
			server = "the heap";
	puts(server);
	fflush(stdout);
	buf[LEN - 2 + argc] = 1;
	release((void *) buf);
	return 0;
}
