/* SPDX-License-Identifier: BSD-2-Clause */
#include "util/size.h"

#include <ctype.h>
#include <errno.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

bool size_parse(const char *text, size_t *size)
{
	static const char units[] = "kmg";
	unsigned long long value;
	unsigned int shift = 0;
	const char *unit;
	char *end;

	if (!isdigit((unsigned char) *text))
		return false;
	errno = 0;
	value = strtoull(text, &end, 10);
	unit = *end ? strchr(units, tolower((unsigned char) *end)) : NULL;
	if (unit) {
		shift = 10 * (unsigned int) (unit - units + 1);
		end += strcmp(end + 1, "iB") ? 1 : 2;
	}
	if (errno || (*end && strcmp(end, "B")) || value > SIZE_MAX >> shift)
		return false;
	*size = (size_t) value << shift;
	return true;
}
