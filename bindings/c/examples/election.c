/* Elects a primary. Start several, as `election NAME ADDRESS`, and stop the one that wins. */
#include <chubby.h>
#include <err.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

#define MUST(call) ((call) == CHUBBY_OK ? (void)0 : errx(1, "%s", chubby_error_detail()))

static const char *name, *address;

/* The holder's note is the primary's address. */
static void *follow(void *client) {
    chubby_follower *lock;
    MUST(chubby_follow_lock(client, "/demo/primary", CHUBBY_FOREVER, &lock));
    for (uint64_t seen = 0, shown = 0;;) {
        chubby_request *holders;
        size_t count;
        MUST(chubby_follow_wait(lock, seen, CHUBBY_FOREVER, &seen));
        MUST(chubby_follow_holders(lock, &holders, &count, NULL));
        if (count > 0 && holders->token > shown && strcmp(holders->note, address) != 0)
            printf("%s: following %s\n", name, holders->note);
        shown = count > 0 ? holders->token : shown;
        chubby_free(holders);
    }
}

int main(int argc, char **argv) {
    if (argc != 3)
        errx(64, "usage: election NAME ADDRESS");
    name = argv[1], address = argv[2];
    setvbuf(stdout, NULL, _IOLBF, BUFSIZ);
    chubby_lock_options options = CHUBBY_LOCK_OPTIONS_INIT;
    options.note = address, options.note_length = strlen(address);
    chubby_session *client;
    chubby_campaign *campaign;
    MUST(chubby_client_open(NULL, &client));
    MUST(chubby_campaign_open(client, "/demo/primary", &options, &campaign));
    if (pthread_create(&(pthread_t){0}, NULL, follow, client) != 0)
        errx(1, "no thread");
    for (chubby_hold *hold;; chubby_hold_release(hold, 0)) {
        uint64_t token;
        MUST(chubby_campaign_next(campaign, CHUBBY_FOREVER, &hold));
        MUST(chubby_hold_token(hold, &token));
        printf("%s: primary, token %" PRIu64 "\n", name, token);
        MUST(chubby_hold_wait_invalid(hold, CHUBBY_FOREVER)); /* a real service works here */
        printf("%s: lost the lock\n", name);
    }
}
