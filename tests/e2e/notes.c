// An application with a volume. It prints the name of the pod that first had that volume.
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

int main(void) {
    char name[256] = "";
    signal(SIGTERM, _exit);
    FILE *file = fopen("/data/first-pod", "a+");
    if (!file) return 1;
    if (!fgets(name, sizeof name, file)) {
        gethostname(name, sizeof name - 1);
        fputs(name, file);
    }
    if (fclose(file) || puts(name) < 0 || fflush(stdout)) return 1;
    for (;;) pause();
}
