/* sender RATE_HZ MARK_S END_S < CONFIG_DATAGRAM: streams noise to the first client, evenly paced.
   Prints its port, and then the datagrams sent so far at MARK_S and at END_S. */
#include "udps.h"

enum { NOISE_SAMPLES = 1 << 20 };

static int64_t now_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000LL + now.tv_nsec;
}

int main(int count, char **arguments) {
    if (count != 4) return 2;
    static char config[2048];
    static int16_t noise[NOISE_SAMPLES + SAMPLES];
    size_t config_bytes = fread(config, 1, sizeof config, stdin);
    for (int k = 0; k < NOISE_SAMPLES + SAMPLES; k++) noise[k] = rand() >> 8;
    int udp = socket(AF_INET, SOCK_DGRAM, 0);
    struct sockaddr_in address = loopback(0);
    socklen_t address_bytes = sizeof address;
    if (bind(udp, &address, address_bytes) || getsockname(udp, &address, &address_bytes)) return 1;
    setbuf(stdout, NULL);
    printf("%d\n", ntohs(address.sin_port));
    recvfrom(udp, NULL, 0, 0, &address, &address_bytes);
    if (connect(udp, &address, address_bytes)) return 1;
    send(udp, config, config_bytes, 0);

    Datagram datagram = {.header = {MAGIC, DATA, 0, 0, 1, sizeof(Datagram) - sizeof(Header)}};
    int64_t period_ns = SAMPLES * 1e9 / atof(arguments[1]) + 0.5, start_ns = now_ns(), sent = 0;
    for (int stage = 2; stage < 4; stage++) {
        for (; sent * period_ns < atof(arguments[stage]) * 1e9; sent++) {
            /* It spins, since a sleep would bunch fast datagrams; but it leaves the core to others if it can. */
            for (int64_t left_ns; (left_ns = start_ns + (sent + 1) * period_ns - now_ns()) > 0;)
                if (left_ns > 200000) nanosleep(&(struct timespec){0, left_ns - 100000}, NULL);
            datagram.header.counter = sent;
            datagram.hrt = datagram.time_ns = sent * period_ns;
            memcpy(datagram.values, noise + sent * SAMPLES % NOISE_SAMPLES, sizeof datagram.values);
            send(udp, &datagram, sizeof datagram, 0);
        }
        printf("%ld\n", (long)sent);
    }
    nanosleep(&(struct timespec){0, 200000000}, NULL); /* For a full socket buffer to drain. */
    return send(udp, &(Header){MAGIC, DISCONNECT, 0, 0, 1, 0}, sizeof(Header), 0) < 0;
}
