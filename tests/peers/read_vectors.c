/* Reads test vectors using only the C header. Checks that each frame round-trips, and prints its
 * decoded fields. */
#include <assert.h>
#include <stdio.h>
#include <string.h>

#include "seedsort_protocol.h"

#define PRINT_U16(name) printf(" %u", (unsigned)w[SEEDSORT_##name])
#define PRINT_U32(name) printf(" %lu", (unsigned long)seedsort_get32(w + SEEDSORT_##name))

static void print_fields(const uint16_t *w) {
    assert(w[SEEDSORT_VERSION_WORD] == SEEDSORT_VERSION);
    PRINT_U16(SESSION), PRINT_U16(SEQUENCE);
    if (w[SEEDSORT_KIND] == SEEDSORT_HELLO) {
        PRINT_U16(HELLO_ENCODER), PRINT_U16(HELLO_WATCHDOG_MS), PRINT_U16(HELLO_DUTY_PERMILLE);
        PRINT_U16(HELLO_BURST_MS), PRINT_U16(HELLO_STALL_MS);
    } else if (w[SEEDSORT_KIND] == SEEDSORT_POLL) {
        PRINT_U32(POLL_LEASE_US), PRINT_U16(POLL_ORDERS), PRINT_U16(POLL_TEST_VALVE), PRINT_U16(POLL_REPORTS_SEEN);
        PRINT_U16(POLL_FIRST_BLAST), PRINT_U16(POLL_COUNT);
        w += SEEDSORT_POLL_BLASTS + SEEDSORT_BLAST_WORDS * (w[SEEDSORT_POLL_COUNT] - 1);
        PRINT_U16(BLAST_VALVES), PRINT_U32(BLAST_OPEN), PRINT_U32(BLAST_LAST_CHANCE), PRINT_U32(BLAST_CLOSE);
        PRINT_U16(BLAST_DELAY);
    } else {
        PRINT_U16(STATUS_LIVE), PRINT_U16(STATUS_VALVES), PRINT_U32(STATUS_NOW_US), PRINT_U32(STATUS_ENCODER);
        PRINT_U32(STATUS_PULSE_US), PRINT_U32(STATUS_PULSE_ENCODER), PRINT_U16(STATUS_PULSES), PRINT_U16(STATUS_INPUTS);
        PRINT_U16(STATUS_NEXT_BLAST), PRINT_U16(STATUS_ROOM), PRINT_U16(STATUS_FIRST_REPORT), PRINT_U16(STATUS_COUNT);
        assert(w[SEEDSORT_STATUS_REPORTS + 1] == seedsort_report(0x1FFF, SEEDSORT_HOT));
    }
    printf("\n");
}

int main(void) {
    char line[2000], name[50], hex[600];
    while (fgets(line, sizeof line, stdin)) {
        if (sscanf(line, "frame %49s %599s", name, hex) != 2) {
            continue;
        }
        uint8_t frame[SEEDSORT_MAX_FRAME_BYTES], copy[SEEDSORT_MAX_FRAME_BYTES];
        uint16_t words[SEEDSORT_MAX_WORDS];
        size_t length = strlen(hex) / 2;
        assert(length <= sizeof frame);
        for (size_t i = 0; i < length; i++) {
            sscanf(hex + 2 * i, "%2hhx", frame + i);
        }
        memcpy(copy, frame, length);
        size_t word_count = seedsort_unframe(copy + 1, length - 2, words);
        printf("%s", name);
        if (word_count == 0) {
            printf(" is refused\n");
            continue;
        }
        assert(seedsort_frame(words, word_count, copy) == length && memcmp(copy, frame, length) == 0);
        print_fields(words);
    }
    return 0;
}
