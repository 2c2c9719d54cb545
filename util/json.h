/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef SMR_JSON_H
#define SMR_JSON_H

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

/*
 * Writes one JSON value on one line, and places the commas. Start from
 * (struct json){.out = stdout}. The key is NULL outside an object.
 */
struct json {
	FILE *out;
	unsigned int depth;
	bool after_value;
};

void json_object_begin(struct json *json, const char *key);
void json_object_end(struct json *json);
void json_array_begin(struct json *json, const char *key);
void json_array_end(struct json *json);

/* A NULL string, and a number that is not finite, are written as null. */
void json_string(struct json *json, const char *key, const char *value);
void json_bytes(struct json *json, const char *key, const void *bytes,
		size_t length);
void json_number(struct json *json, const char *key, double value);
void json_int(struct json *json, const char *key, int64_t value);
void json_uint(struct json *json, const char *key, uint64_t value);
void json_bool(struct json *json, const char *key, bool value);
void json_null(struct json *json, const char *key);

#endif
