/* pairs PORT RATE_HZ RING_SAMPLES BY_BATCHES:
   stores a float64 time and value for each sample, as StreamHub does. */
#include "udps.h"

static double *times_s, *values, step_s;
static long ring_samples, head;

static void store(const Datagram *datagram) {
    if (head + SAMPLES > ring_samples) head = 0;
    double *restrict time_s = times_s + head, *restrict value = values + head;
    double first_s = datagram->time_ns * 1e-9, step = step_s;
    for (int k = 0; k < SAMPLES; k++) {
        time_s[k] = first_s + k * step;
        value[k] = datagram->values[k];
    }
    head += SAMPLES;
}

int main(int count, char **arguments) {
    if (count != 5) return 2;
    step_s = 1 / atof(arguments[2]);
    ring_samples = atol(arguments[3]);
    size_t size_bytes = ring_samples * sizeof(double);
    /* Touched now, so that page faults are not counted against it. */
    times_s = memset(malloc(size_bytes), 1, size_bytes);
    values = memset(malloc(size_bytes), 1, size_bytes);
    return receive_all(atoi(arguments[1]), atoi(arguments[4]), store);
}
