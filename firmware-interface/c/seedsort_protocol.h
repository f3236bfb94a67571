/* seedsort's valve protocol, for firmware in C99. docs/protocol.md is the specification, and
 * vectors.txt has messages to test against.
 *
 * A message is an array of 16-bit words. A 32-bit value is two of them, the high word first. */
#ifndef SEEDSORT_PROTOCOL_H
#define SEEDSORT_PROTOCOL_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    SEEDSORT_VERSION = 1,
    SEEDSORT_BLASTS_PER_POLL = 12,
    SEEDSORT_REPORTS_PER_STATUS = 12,
    SEEDSORT_MAX_WORDS = 107,
    SEEDSORT_MAX_FRAME_BYTES = 221,
    SEEDSORT_DELAY_UNIT_US = 10,
    SEEDSORT_NO_VALVE = 0xFFFF
};

enum { SEEDSORT_HELLO = 1, SEEDSORT_POLL = 2, SEEDSORT_STATUS = 3 };

/* Field offsets, in words. Every message begins with these four fields. */
enum { SEEDSORT_KIND, SEEDSORT_VERSION_WORD, SEEDSORT_SESSION, SEEDSORT_SEQUENCE };
enum {
    SEEDSORT_HELLO_ENCODER = 4,
    SEEDSORT_HELLO_WATCHDOG_MS,
    SEEDSORT_HELLO_DUTY_PERMILLE,
    SEEDSORT_HELLO_BURST_MS,
    SEEDSORT_HELLO_STALL_MS,
    SEEDSORT_HELLO_WORDS
};
enum {
    SEEDSORT_POLL_LEASE_US = 4,
    SEEDSORT_POLL_ORDERS = 6,
    SEEDSORT_POLL_TEST_VALVE,
    SEEDSORT_POLL_REPORTS_SEEN,
    SEEDSORT_POLL_FIRST_BLAST,
    SEEDSORT_POLL_COUNT,
    SEEDSORT_POLL_BLASTS
};
enum {
    SEEDSORT_BLAST_VALVES = 0, /* First valve in the high byte, last valve in the low byte. */
    SEEDSORT_BLAST_OPEN = 1,
    SEEDSORT_BLAST_LAST_CHANCE = 3,
    SEEDSORT_BLAST_CLOSE = 5,
    SEEDSORT_BLAST_DELAY = 7,
    SEEDSORT_BLAST_WORDS
};
enum {
    SEEDSORT_STATUS_LIVE = 4,
    SEEDSORT_STATUS_VALVES,
    SEEDSORT_STATUS_NOW_US = 6,
    SEEDSORT_STATUS_ENCODER = 8,
    SEEDSORT_STATUS_PULSE_US = 10,
    SEEDSORT_STATUS_PULSE_ENCODER = 12,
    SEEDSORT_STATUS_PULSES = 14,
    SEEDSORT_STATUS_INPUTS,
    SEEDSORT_STATUS_NEXT_BLAST,
    SEEDSORT_STATUS_ROOM,
    SEEDSORT_STATUS_FIRST_REPORT,
    SEEDSORT_STATUS_COUNT,
    SEEDSORT_STATUS_REPORTS
};

enum { SEEDSORT_ORDER_AIR = 1, SEEDSORT_ORDER_FEED = 2, SEEDSORT_ORDER_PRODUCT_OK = 4 };
enum {
    SEEDSORT_INPUT_AIR_PRESSURE = 1,
    SEEDSORT_INPUT_BELT_RUNNING = 2,
    SEEDSORT_INPUT_LAMP = 4,
    SEEDSORT_INPUT_BIN_HAS_ROOM = 8,
    SEEDSORT_INPUT_SLOT_PULSE = 16
};
enum { SEEDSORT_FIRED, SEEDSORT_LATE, SEEDSORT_HOT, SEEDSORT_REFUSED };

static inline uint32_t seedsort_get32(const uint16_t *words) {
    return (uint32_t)words[0] << 16 | words[1];
}

static inline void seedsort_put32(uint16_t *words, uint32_t value) {
    words[0] = (uint16_t)(value >> 16);
    words[1] = (uint16_t)value;
}

static inline uint16_t seedsort_report(uint16_t blast, unsigned outcome) {
    return (uint16_t)(outcome << 12 | (blast & 0x0FFFu));
}

/* Returns whether `counter`, a wrapping clock or encoder value, is at or past `mark`. */
static inline bool seedsort_reached(uint32_t counter, uint32_t mark) {
    return (uint32_t)(counter - mark) < 0x80000000u;
}

static inline uint32_t seedsort_crc32(const uint8_t *bytes, size_t length) {
    uint32_t crc = 0xFFFFFFFFu;
    for (size_t i = 0; i < length; i++) {
        crc ^= bytes[i];
        for (int bit = 0; bit < 8; bit++) {
            crc = crc >> 1 ^ (crc & 1 ? 0xEDB88320u : 0);
        }
    }
    return ~crc;
}

/* Encodes `count` words into `frame` (SEEDSORT_MAX_FRAME_BYTES), including both zero delimiters.
 * Returns the length in bytes. No message reaches the 254 bytes that need a second COBS block. */
static inline size_t seedsort_frame(const uint16_t *words, size_t count, uint8_t *frame) {
    size_t end = 2, code = 1;
    for (size_t i = 0; i < count; i++) {
        frame[end++] = (uint8_t)(words[i] >> 8);
        frame[end++] = (uint8_t)words[i];
    }
    uint32_t crc = seedsort_crc32(frame + 2, end - 2);
    for (int shift = 24; shift >= 0; shift -= 8) {
        frame[end++] = (uint8_t)(crc >> shift);
    }
    frame[0] = frame[end] = 0;
    for (size_t i = 2; i <= end; i++) {
        if (frame[i] == 0) {
            frame[code] = (uint8_t)(i - code);
            code = i;
        }
    }
    return end + 1;
}

/* Decodes the `length` bytes between two zero delimiters into `words` (SEEDSORT_MAX_WORDS),
 * overwriting `bytes`. Returns the word count, or 0 for a corrupt frame. */
static inline size_t seedsort_unframe(uint8_t *bytes, size_t length, uint16_t *words) {
    if (length < 5 || length % 2 == 0 || length > SEEDSORT_MAX_FRAME_BYTES - 2) {
        return 0;
    }
    size_t code = 0;
    while (code < length && bytes[code] != 0) {
        size_t next = code + bytes[code];
        bytes[code] = 0;
        code = next;
    }
    uint32_t crc = 0;
    for (size_t i = length - 4; i < length; i++) {
        crc = crc << 8 | bytes[i];
    }
    if (code != length || crc != seedsort_crc32(bytes + 1, length - 5)) {
        return 0;
    }
    size_t count = (length - 5) / 2;
    for (size_t i = 0; i < count; i++) {
        words[i] = (uint16_t)(bytes[1 + 2 * i] << 8 | bytes[2 + 2 * i]);
    }
    return count;
}

#endif
