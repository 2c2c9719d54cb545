/* SPDX-License-Identifier: BSD-2-Clause */
#include "journal/checksum.h"

#include <endian.h>
#include <stdbool.h>
#include <string.h>

#define POLYNOMIAL 0x82f63b78u /* Castagnoli's, reflected */

static uint32_t table[256];

uint32_t smr_checksum_portable(uint32_t sum, const void *bytes, size_t len)
{
	const uint8_t *at = bytes;

	for (sum = ~sum; len; len--)
		sum = table[(sum ^ *at++) & 0xff] ^ sum >> 8;
	return ~sum;
}

#if defined(__x86_64__)
#define CRC_TARGET __attribute__((target("sse4.2")))

CRC_TARGET static inline uint64_t add_word(uint64_t sum, uint64_t word)
{
	return __builtin_ia32_crc32di(sum, word);
}

CRC_TARGET static inline uint32_t add_byte(uint32_t sum, uint8_t byte)
{
	return __builtin_ia32_crc32qi(sum, byte);
}

static bool has_instruction(void)
{
	__builtin_cpu_init();
	return __builtin_cpu_supports("sse4.2");
}
#elif defined(__aarch64__)
#include <sys/auxv.h>

#define CRC_TARGET

static inline uint64_t add_word(uint64_t sum, uint64_t word)
{
	__asm__(".arch_extension crc\n\tcrc32cx %w0, %w0, %1"
		: "+r"(sum)
		: "r"(word));
	return sum;
}

static inline uint32_t add_byte(uint32_t sum, uint8_t byte)
{
	__asm__(".arch_extension crc\n\tcrc32cb %w0, %w0, %w1"
		: "+r"(sum)
		: "r"(byte));
	return sum;
}

static bool has_instruction(void)
{
	return getauxval(AT_HWCAP) & HWCAP_CRC32;
}
#endif

static uint32_t (*kernel)(uint32_t, const void *,
			  size_t) = smr_checksum_portable;

#ifdef CRC_TARGET
CRC_TARGET static uint32_t
checksum_by_instruction(uint32_t sum, const void *bytes, size_t len)
{
	const uint8_t *at = bytes;
	uint64_t state = ~sum, word;

	for (; len >= sizeof(word); len -= sizeof(word), at += sizeof(word)) {
		memcpy(&word, at, sizeof(word));
		state = add_word(state, le64toh(word));
	}
	for (sum = (uint32_t) state; len; len--)
		sum = add_byte(sum, *at++);
	return ~sum;
}
#endif

__attribute__((constructor)) static void checksum_prepare(void)
{
	for (uint32_t byte = 0; byte < 256; byte++) {
		uint32_t sum = byte;

		for (int bit = 0; bit < 8; bit++)
			sum = sum >> 1 ^ (sum & 1 ? POLYNOMIAL : 0);
		table[byte] = sum;
	}
#ifdef CRC_TARGET
	if (has_instruction())
		kernel = checksum_by_instruction;
#endif
}

uint32_t smr_checksum(uint32_t sum, const void *bytes, size_t len)
{
	return kernel(sum, bytes, len);
}

uint64_t smr_checksum_seal(const uint64_t *head, size_t size)
{
	return head[0] | htole64((uint64_t) kernel(0, head, size) << 32);
}
