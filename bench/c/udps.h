/* What the sender and the C receivers share: the header, and the loop that receives datagrams. */
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <poll.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <time.h>

#ifndef NAP_NS
#define NAP_NS 3000000 /* When the socket is empty, as the ingest does. With 0, it waits for the next datagram instead. */
#endif

enum { DATA, CONFIG, ACK, CONNECT, DISCONNECT };
enum { MAGIC = 0x53504455, DATAGRAM_BYTES = 1400, BATCH = 128 };

typedef struct __attribute__((packed)) {
    uint32_t magic;
    uint8_t type;
    uint32_t counter;
    uint16_t fragment, fragments;
    uint32_t payload_bytes;
} Header;

typedef struct __attribute__((packed)) {
    Header header;
    char payload[DATAGRAM_BYTES - sizeof(Header)];
} Datagram;

static inline struct sockaddr_in loopback(int port) {
    return (struct sockaddr_in){AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}, {0}};
}

/* With recvmmsg, or else with one recv for each datagram.
   Prints how many DATA datagrams came before the sender left. */
static inline int receive_all(int port, int buffer_bytes, int by_batches, void (*take)(const Datagram *)) {
    static struct { _Alignas(64) Datagram datagram; } buffers[BATCH];
    static struct iovec vectors[BATCH];
    static struct mmsghdr messages[BATCH];
    for (int k = 0; k < BATCH; k++) {
        vectors[k] = (struct iovec){&buffers[k], sizeof(Datagram)};
        messages[k].msg_hdr = (struct msghdr){.msg_iov = &vectors[k], .msg_iovlen = 1};
    }
    int udp = socket(AF_INET, SOCK_DGRAM, 0);
    struct sockaddr_in sender = loopback(port);
    setsockopt(udp, SOL_SOCKET, SO_RCVBUF, &buffer_bytes, sizeof buffer_bytes);
    sendto(udp, &(Header){MAGIC, CONNECT, 0, 0, 1, 0}, sizeof(Header), 0, &sender, sizeof sender);
    for (long received = 0;;) {
        int count = by_batches ? recvmmsg(udp, messages, BATCH, MSG_DONTWAIT, NULL)
                               : recv(udp, buffers, sizeof(Datagram), MSG_DONTWAIT) > 0;
        for (int k = 0; k < count; k++) {
            const Datagram *datagram = &buffers[k].datagram;
            if (datagram->header.type == DISCONNECT) return printf("%ld\n", received) < 0;
            if (datagram->header.type != DATA) continue;
            take(datagram);
            received++;
        }
        if (count >= (by_batches ? BATCH : 1)) continue;
        if (NAP_NS) nanosleep(&(struct timespec){0, NAP_NS}, NULL);
        else poll(&(struct pollfd){udp, POLLIN, 0}, 1, -1);
    }
}
