/* fill PORT BUFFER_BYTES: copies each payload into shared memory that nothing has touched, and does no more. */
#include "udps.h"
#include <sys/mman.h>
#include <unistd.h>

static const size_t SIZE_BYTES = 1L << 33;
static char *head;

static void copy(const Datagram *datagram) {
    memcpy(head, datagram->payload, datagram->header.payload_bytes);
    head += datagram->header.payload_bytes;
}

int main(int count, char **arguments) {
    int memory = memfd_create("fill", 0);
    if (count != 3 || ftruncate(memory, SIZE_BYTES)) return 2;
    head = mmap(NULL, SIZE_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, memory, 0);
    return head == MAP_FAILED ? 1 : receive_all(atoi(arguments[1]), atoi(arguments[2]), 1, copy);
}
