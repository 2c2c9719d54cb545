/* SPDX-License-Identifier: BSD-2-Clause */
#include "escape.h"

#include <stdbool.h>
#include <string.h>

static bool is_printable(unsigned char byte)
{
	return byte >= ' ' && byte <= '~';
}

static size_t escape_byte(unsigned char byte, char text[ESCAPE_ROOM(1)])
{
	if (byte == '\\')
		return (size_t) sprintf(text, "\\\\");
	return (size_t) sprintf(text, is_printable(byte) ? "%c" : "\\x%02x",
				byte);
}

void escape_terminal(FILE *out, const void *bytes, size_t length)
{
	const unsigned char *in = bytes;
	char text[ESCAPE_ROOM(1)];

	for (size_t i = 0; i < length; i++)
		fwrite(text, 1, escape_byte(in[i], text), out);
}

char *escape_text(char *text, size_t room, const void *bytes, size_t length)
{
	const unsigned char *in = bytes;
	size_t used = 0;

	for (size_t i = 0; i < length; i++) {
		char piece[ESCAPE_ROOM(1)];
		size_t size = escape_byte(in[i], piece);

		if (used + size >= room)
			break;
		memcpy(text + used, piece, size);
		used += size;
	}
	if (room)
		text[used] = '\0';
	return text;
}

void escape_json(FILE *out, const void *bytes, size_t length)
{
	const unsigned char *in = bytes;

	fputc('"', out);
	for (size_t i = 0; i < length; i++) {
		if (in[i] == '"' || in[i] == '\\')
			fputc('\\', out);
		fprintf(out, is_printable(in[i]) ? "%c" : "\\u%04x", in[i]);
	}
	fputc('"', out);
}
