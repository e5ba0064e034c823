/* sender GREETINGS DATAGRAMS LAP_UPDATES LAP_NS TIME_WORDS [HOST PORT] < TAPE: plays a loop of datagrams.

   The tape has each datagram's length and bytes: first the greetings, which go once to the first client, then
   the loop. That goes to the client too, or else to HOST, and with no greetings it waits for no client.
   It prints its port. Each further line of input is COUNT PERIOD_NS MIN_AT_ONCE MAX_AT_ONCE: it sends so many,
   evenly paced, and prints how many it has sent in all. With a MAX_AT_ONCE of 0 it skips them, as if the network
   had lost them. At the input's end it says DISCONNECT. */
#include "udps.h"
#include <endian.h>
#include <netinet/udp.h>

enum { SPEAD_MAGIC = 0x06020453, CLIENT_WAIT_MS = 60000 };

typedef uint64_t __attribute__((aligned(1), may_alias)) Word;

typedef struct __attribute__((packed, may_alias)) { uint32_t counter; uint64_t time_ns; } StockHead;

static long lap_updates, lap_ns, time_words;

static int64_t now_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000LL + now.tv_nsec;
}

static struct iovec read_datagram(void) {
    uint32_t size_bytes;
    if (fread(&size_bytes, sizeof size_bytes, 1, stdin) != 1) exit(1);
    struct iovec datagram = {malloc(size_bytes), size_bytes};
    if (fread(datagram.iov_base, size_bytes, 1, stdin) != 1) exit(1);
    return datagram;
}

static void ready_for_next_lap(Header *header) {
    if (header->magic == SPEAD_MAGIC) {
        Word *heap_counter = (Word *)header + 1;
        *heap_counter = htobe64(be64toh(*heap_counter) + lap_updates);
        return;
    }
    if (header->magic != MAGIC) {
        StockHead *head = (StockHead *)header;
        head->counter += lap_updates, head->time_ns += lap_ns;
        return;
    }
    header->counter += lap_updates;
    for (int k = 0; k < time_words && header->fragment == 0; k++) ((Word *)(header + 1))[k] += lap_ns;
}

/* Several datagrams, which must be of one length, go in one call that the kernel cuts up. A call for each
   would be slower than any of the receivers. */
static void send_at_once(int udp, struct iovec *datagrams, long count) {
    struct { struct cmsghdr head; uint16_t size_bytes; } cut = {{CMSG_LEN(2), SOL_UDP, UDP_SEGMENT}, datagrams->iov_len};
    struct msghdr message = {.msg_iov = datagrams, .msg_iovlen = count, .msg_control = &cut, .msg_controllen = sizeof cut};
    if (count > 1) sendmsg(udp, &message, 0);
    else send(udp, datagrams->iov_base, datagrams->iov_len, 0);
    for (long k = 0; k < count; k++) ready_for_next_lap(datagrams[k].iov_base);
}

static long least(long one, long other) { return one < other ? one : other; }

int main(int argument_count, char **arguments) {
    if (argument_count != 6 && argument_count != 8) return 2;
    long greetings = atol(arguments[1]), length = atol(arguments[2]);
    lap_updates = atol(arguments[3]), lap_ns = atol(arguments[4]), time_words = atol(arguments[5]);
    struct iovec *tape = calloc(greetings + length, sizeof *tape), *loop = tape + greetings;
    for (long k = 0; k < greetings + length; k++) tape[k] = read_datagram();

    int udp = socket(AF_INET, SOCK_DGRAM, 0);
    struct sockaddr_in address = loopback(0);
    socklen_t address_bytes = sizeof address;
    if (bind(udp, &address, address_bytes) || getsockname(udp, &address, &address_bytes)) return 1;
    setbuf(stdout, NULL);
    printf("%d\n", ntohs(address.sin_port));
    int has_host = argument_count == 8;
    if (greetings || !has_host) {
        if (poll(&(struct pollfd){udp, POLLIN, 0}, 1, CLIENT_WAIT_MS) < 1) return fputs("no client came\n", stderr), 1;
        if (recvfrom(udp, NULL, 0, 0, &address, &address_bytes) || connect(udp, &address, address_bytes)) return 1;
        for (long k = 0; k < greetings; k++) send(udp, tape[k].iov_base, tape[k].iov_len, 0);
    }
    if (has_host) {
        address = loopback(atoi(arguments[7]));
        if (!inet_aton(arguments[6], &address.sin_addr) || connect(udp, &address, address_bytes)) return 1;
    }

    double period_ns;
    for (long sent = 0, count, fewest, most; scanf("%ld %lf %ld %ld", &count, &period_ns, &fewest, &most) == 4;
         printf("%ld\n", sent)) {
        for (int64_t start_ns = now_ns(), done = 0; done < count;) {
            /* It spins, since a sleep would bunch fast datagrams; but it leaves the core to others if it can. */
            int64_t left_ns;
            while ((left_ns = start_ns + (int64_t)((done + fewest) * period_ns) - now_ns()) > 0)
                if (left_ns > 200000) nanosleep(&(struct timespec){0, left_ns - 100000}, NULL);
            long due = least(least(fewest - left_ns / period_ns, most ?: 1), least(count - done, length - sent % length));
            if (most) send_at_once(udp, loop + sent % length, due);
            else ready_for_next_lap(loop[sent % length].iov_base);
            done += due, sent += due;
        }
    }
    nanosleep(&(struct timespec){0, 200000000}, NULL); /* For a full socket buffer to drain. */
    if (has_host && !greetings) return 0;
    return send(udp, &(Header){MAGIC, DISCONNECT, 0, 0, 1, 0}, sizeof(Header), 0) < 0;
}
