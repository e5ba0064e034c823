/* discard PORT BUFFER_BYTES: receives and keeps nothing, which is as fast as the kernel's UDP path allows. */
#include "udps.h"

static void discard(const Datagram *datagram) { (void)datagram; }

int main(int count, char **arguments) {
    return count == 3 ? receive_all(atoi(arguments[1]), atoi(arguments[2]), 1, discard) : 2;
}
