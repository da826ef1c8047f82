/* Reports the arrivals, changes and deaths of the processes of worker.c, without polling. */
#include <chubby.h>
#include <err.h>
#include <stdio.h>

#define MUST(call) ((call) == CHUBBY_OK ? (void)0 : errx(1, "%s", chubby_error_detail()))
#define DIRECTORY "/demo/workers"

/* Finds the same file in another tree. A worker that was restarted has another instance. */
static const chubby_metadata *find(const chubby_tree *tree, const chubby_node *file) {
    for (size_t i = 0; tree && i < tree->count; i++)
        if (tree->nodes[i].details.metadata.instance == file->details.metadata.instance)
            return &tree->nodes[i].details.metadata;
    return NULL;
}

/* The first node of a tree is the directory itself. */
static void report(const chubby_tree *old, const chubby_tree *now) {
    for (size_t i = 1; old && i < old->count; i++)
        if (!find(now, &old->nodes[i]))
            printf("gone %s\n", old->nodes[i].path + sizeof DIRECTORY);
    for (size_t i = 1; i < now->count; i++) {
        const chubby_node *file = &now->nodes[i];
        const chubby_metadata *before = find(old, file);
        if (!before || before->generation != file->details.metadata.generation)
            printf("%s %s %s\n", before ? "changed" : "arrived", file->path + sizeof DIRECTORY,
                   file->data);
    }
}

int main(void) {
    setvbuf(stdout, NULL, _IOLBF, BUFSIZ);
    chubby_session *client;
    chubby_follower *workers;
    MUST(chubby_client_open(NULL, &client));
    MUST(chubby_follow_tree(client, DIRECTORY, 0, &workers));
    uint64_t seen = 0;
    for (chubby_tree *old = NULL, *now;; old = now) {
        MUST(chubby_follow_wait(workers, seen, CHUBBY_FOREVER, &seen));
        MUST(chubby_follow_nodes(workers, 0, &now, NULL));
        report(old, now);
        chubby_free(old);
    }
}
