/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef SMR_BASE_NAME_H
#define SMR_BASE_NAME_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

/* Endpoint names: parsing, generating and comparing them. */

#define SMR_NAME_SIZE 64
#define SMR_NAME_PREFIX "fi_smr://"
#define SMR_NAME_PREFIX_LEN (sizeof(SMR_NAME_PREFIX) - 1)
#define SMR_NAME_RANK_MARK "-r"

/*
 * An endpoint's address: "fi_smr://NAME" if somebody chose it, or
 * "fi_smr://NAME@HOST" if it was generated. The text is printable ASCII and
 * padded with NULs, so that names compare and hash as bytes. What follows the
 * prefix is safe as a file name: it has no space, no slash and no leading dot.
 */
struct smr_name {
	char text[SMR_NAME_SIZE];
};

/* The IP address given with a port. Only the port identifies the endpoint. */
struct smr_host {
	uint32_t family; /* 0 if none came */
	uint32_t scope;
	uint8_t ip[16];
};

#define SMR_PLACE_SIZE 6

/* The address of an endpoint that other machines can reach: see route.h. */
struct smr_route {
	uint8_t mark; /* 0 if there is no route */
	uint8_t carrier_len;
	uint8_t place[SMR_PLACE_SIZE];
	uint64_t secret; /* a packet without it is dropped */
	uint8_t carrier[48];
};

/* A name, plus what is needed to return it in the application's form. */
struct smr_addr {
	struct smr_name name;
	struct smr_host host;
	struct smr_route route;
};

/*
 * Reads an address of at most len bytes. Logs the cause and the remedy, then
 * gives -FI_EINVAL for a malformed or overlong one.
 */
int smr_name_parse(struct smr_name *name, const char *text, size_t len);

/* Whether bytes from another process are a name, padding included. */
bool smr_name_is_valid(const struct smr_name *name);

/* The name of a scalable endpoint's receive context; its own for index 0. */
void smr_name_of_context(struct smr_name *name, const struct smr_name *endpoint,
			 size_t index);

/* Makes a name that no other endpoint, of any user, has or will have. */
void smr_name_generate(struct smr_name *name);

/* Host identities. 0 for a chosen name, or in a process with no /proc. */
uint64_t smr_host_id(void);
uint64_t smr_name_host(const struct smr_name *name);

/* Whether the name carries a host identity, as generated ones do. */
bool smr_name_is_generated(const struct smr_name *name);

/* The rank that a generated name carries, or -1. */
static inline int smr_name_rank(const char *text)
{
	const char *mark = strstr(text, SMR_NAME_RANK_MARK);
	char *end = NULL;
	long rank =
		mark ? strtol(mark + strlen(SMR_NAME_RANK_MARK), &end, 10) : -1;

	return end && *end == '@' && rank >= 0 && rank <= INT32_MAX ?
		       (int) rank :
		       -1;
}

/* How a message to the user names an endpoint. The rank is -1 if unknown. */
struct smr_label {
	char text[SMR_NAME_SIZE + 24];
};

struct smr_label smr_label_of(const struct smr_name *name, int rank);

bool smr_name_equal(const struct smr_name *a, const struct smr_name *b);
uint64_t smr_name_hash(const struct smr_name *name);
uint64_t smr_text_hash(const char *text);

/* 64 random bits, never zero, that differ across fork. */
uint64_t smr_unique_id(void);

#endif
