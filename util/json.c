/* SPDX-License-Identifier: BSD-2-Clause */
#include "json.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "escape.h"

static FILE *value_begin(struct json *json, const char *key)
{
	if (json->after_value)
		fputs(", ", json->out);
	if (key) {
		escape_json(json->out, key, strlen(key));
		fputs(": ", json->out);
	}
	json->after_value = true;
	return json->out;
}

static void nest_begin(struct json *json, const char *key, char bracket)
{
	fputc(bracket, value_begin(json, key));
	json->depth++;
	json->after_value = false;
}

static void nest_end(struct json *json, char bracket)
{
	fputc(bracket, json->out);
	json->after_value = --json->depth > 0;
	if (!json->depth)
		fputc('\n', json->out);
}

void json_object_begin(struct json *json, const char *key)
{
	nest_begin(json, key, '{');
}

void json_object_end(struct json *json)
{
	nest_end(json, '}');
}

void json_array_begin(struct json *json, const char *key)
{
	nest_begin(json, key, '[');
}

void json_array_end(struct json *json)
{
	nest_end(json, ']');
}

void json_string(struct json *json, const char *key, const char *value)
{
	if (value)
		json_bytes(json, key, value, strlen(value));
	else
		json_null(json, key);
}

void json_bytes(struct json *json, const char *key, const void *bytes,
		size_t length)
{
	escape_json(value_begin(json, key), bytes, length);
}

void json_number(struct json *json, const char *key, double value)
{
	if (isfinite(value))
		fprintf(value_begin(json, key), "%.6g", value);
	else
		json_null(json, key);
}

void json_int(struct json *json, const char *key, int64_t value)
{
	fprintf(value_begin(json, key), "%" PRId64, value);
}

void json_uint(struct json *json, const char *key, uint64_t value)
{
	fprintf(value_begin(json, key), "%" PRIu64, value);
}

void json_bool(struct json *json, const char *key, bool value)
{
	fputs(value ? "true" : "false", value_begin(json, key));
}

void json_null(struct json *json, const char *key)
{
	fputs("null", value_begin(json, key));
}
