// Holds a pod's namespaces open, and stands in for a controller.
#include <signal.h>
#include <unistd.h>

int main(void) {
    // A container's first process ignores any signal that it has no handler for.
    signal(SIGTERM, _exit);
    for (;;) pause();
}
