/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef SMR_JOURNAL_FORMAT_H
#define SMR_JOURNAL_FORMAT_H

/*
 * The journal file, as smr-journal(5) specifies it. Every release must read
 * version 1, so nothing here may change, or follow a constant from elsewhere.
 */

#include <assert.h>
#include <endian.h>
#include <stdbool.h>
#include <stdint.h>

#include "util/compiler.h"

#define SMR_JOURNAL_MAGIC "\x89SMRJ\r\n\x1a"
#define SMR_JOURNAL_VERSION 1
#define SMR_JOURNAL_SUFFIX ".smrj"
#define SMR_JOURNAL_NAME_SIZE 64

/* Of every record, so that its first two words never straddle a page. */
#define SMR_JOURNAL_ALIGN 16

enum smr_journal_file_flag {
	SMR_JOURNAL_HEADERS_ONLY = 1 << 0,
};

/* Little-endian, like all that follows. */
struct smr_journal_header {
	char magic[8];
	uint32_t version;
	uint32_t flags;
	uint64_t incarnation;
	uint64_t created;
	char name[SMR_JOURNAL_NAME_SIZE];
	uint32_t pid;
	uint32_t reserved[2];
	uint32_t checksum; /* of all before it */
};

static_assert(sizeof(struct smr_journal_header) == 112, "stored format");

enum smr_journal_kind {
	SMR_JOURNAL_MSG = 1,
	SMR_JOURNAL_TAGGED = 2,
	SMR_JOURNAL_DESTINATION = 3,
	SMR_JOURNAL_GAP = 4,
	SMR_JOURNAL_END = 5,
};

enum smr_journal_record_flag {
	SMR_JOURNAL_CQ_DATA = 1 << 0,
};

/* The 64-bit words of a record's head. */
enum smr_journal_word {
	SMR_WORD_SEAL, /* kind | flags << 8 | the head's checksum << 32 */
	SMR_WORD_LEN,
	SMR_WORDS_COMMON,

	/* Of a message. */
	SMR_WORD_ROUTE = SMR_WORDS_COMMON, /* destination | checksum << 32 */
	SMR_WORD_SEQUENCE,
	SMR_WORD_TIME,
	SMR_WORD_TAG,
	SMR_WORD_DATA,
	SMR_WORDS_MESSAGE,

	SMR_WORDS_DESTINATION = SMR_WORDS_COMMON + SMR_JOURNAL_NAME_SIZE / 8,
};

#define SMR_JOURNAL_COMMON_HEAD (SMR_WORDS_COMMON * sizeof(uint64_t))
#define SMR_JOURNAL_MESSAGE_HEAD (SMR_WORDS_MESSAGE * sizeof(uint64_t))
#define SMR_JOURNAL_LONGEST_HEAD (SMR_WORDS_DESTINATION * sizeof(uint64_t))

struct smr_journal_message {
	uint8_t kind;
	uint8_t flags;
	uint32_t destination;
	uint64_t sequence;
	uint64_t time; /* nanoseconds since the epoch */
	uint64_t tag;
	uint64_t data;
	uint64_t len;
};

static inline bool smr_journal_is_message(uint8_t kind)
{
	return kind == SMR_JOURNAL_MSG || kind == SMR_JOURNAL_TAGGED;
}

static inline uint64_t smr_journal_message_size(uint64_t stored)
{
	return align_up(SMR_JOURNAL_MESSAGE_HEAD + stored, SMR_JOURNAL_ALIGN);
}

#endif
