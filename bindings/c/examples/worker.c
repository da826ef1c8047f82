/* Keeps its status in a file that monitor.c follows, and that goes when this process does. */
#include <chubby.h>
#include <err.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define MUST(call) ((call) == CHUBBY_OK ? (void)0 : errx(1, "%s", chubby_error_detail()))

int main(int argc, char **argv) {
    if (argc != 2)
        errx(64, "usage: worker NAME");
    char path[512];
    snprintf(path, sizeof path, "/demo/workers/%s", argv[1]);
    chubby_session *client;
    chubby_registration *status;
    MUST(chubby_client_open(NULL, &client));
    MUST(chubby_register(client, path, "starting", strlen("starting"), 0, &status));
    usleep(200000); /* a real worker loads its data here */
    MUST(chubby_registration_set(status, "ready", strlen("ready"), CHUBBY_FOREVER));
    for (;;)
        pause(); /* and does its work here */
}
