/* pairs PORT BUFFER_BYTES: stores a float64 time and value for each sample, in a ring for each signal, as
   StreamHub does. It is compiled for one shape of update, which `Shape.macros` in streams.py defines. */
#include "udps.h"

typedef struct __attribute__((packed)) {
    uint64_t hrt, stamps_ns[STAMPS];
    VALUE values[SIGNALS][ELEMENTS];
} Update;

enum { ROOM_BYTES = sizeof(((Datagram *)0)->payload), FRAGMENTS = (sizeof(Update) - 1) / ROOM_BYTES + 1 };
/* An odd number of cache lines, so that the rings do not all compete for a few cache sets. */
static const long PITCH = (RING_SAMPLES / 8 + 1 | 1) * 8;

static double *times_s, *values;
static long head;

static void store(const Update *update) {
    if (head + ELEMENTS > RING_SAMPLES) head = 0;
    double first_s = (int64_t)(STAMPS ? update->stamps_ns[0] : update->hrt) * 1e-9;
    for (int signal = 0; signal < SIGNALS; signal++) {
        double *restrict time_s = times_s + signal * PITCH + head, *restrict value = values + signal * PITCH + head;
        for (int k = 0; k < ELEMENTS; k++) {
            time_s[k] = STAMPS > 1 ? (int64_t)update->stamps_ns[k] * 1e-9 : first_s + k * STEP_S;
            value[k] = QUANTISED ? update->values[signal][k] * (20.0 / 65535) - 10.0 : update->values[signal][k];
        }
    }
    head += ELEMENTS;
}

static void take(const Datagram *datagram) {
    static _Alignas(64) char whole[FRAGMENTS][ROOM_BYTES];
    static uint32_t counter, received;
    const Header *header = &datagram->header;
    if (FRAGMENTS == 1) return store((const Update *)datagram->payload);
    if (header->counter != counter) counter = header->counter, received = 0;
    memcpy(whole[header->fragment], datagram->payload, header->payload_bytes);
    if (++received == FRAGMENTS) store((const Update *)whole);
}

int main(int count, char **arguments) {
    if (count != 3) return 2;
    size_t size_bytes = SIGNALS * PITCH * sizeof(double);
    /* Touched now, so that page faults are not counted against it. */
    times_s = memset(malloc(size_bytes), 1, size_bytes);
    values = memset(malloc(size_bytes), 1, size_bytes);
    return receive_all(atoi(arguments[1]), atoi(arguments[2]), BY_BATCHES, take);
}
