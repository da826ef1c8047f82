/* Shows that it is alive, and its status, in an ephemeral file that monitor.c watches.
 *
 *     worker NAME
 *
 * The file goes when this process does, however it ends. */
#include <chubby.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static void must(chubby_status status) {
    if (status != CHUBBY_OK) {
        fprintf(stderr, "worker: %s\n", chubby_error_detail());
        exit(1);
    }
}

/* Stands for loading data, opening ports and the like. */
static void prepare(void) { nanosleep(&(struct timespec){.tv_nsec = 200000000}, NULL); }

int main(int argc, char **argv) {
    if (argc != 2) {
        fprintf(stderr, "usage: worker NAME\n");
        return 64;
    }
    char path[512];
    snprintf(path, sizeof path, "/demo/workers/%s", argv[1]);

    chubby_session *session;
    must(chubby_connect(NULL, 0, &session));

    /* CHUBBY_REPLACE lets a restarted worker take its name back at once. */
    chubby_handle *file;
    must(chubby_create(session, path, "starting", strlen("starting"),
                       CHUBBY_EPHEMERAL | CHUBBY_REPLACE, 0, &file));
    prepare();
    must(chubby_handle_write(file, "ready", strlen("ready"), NULL, 0, NULL));

    /* A real worker would work here, for as long as its session lasts. */
    chubby_notice notice;
    size_t count;
    do
        must(chubby_drain(session, CHUBBY_FOREVER, &notice, 1, &count));
    while (notice.state != CHUBBY_STATE_EXPIRED);
    fprintf(stderr, "worker: the session expired\n");
    chubby_close(session);
    return 1;
}
