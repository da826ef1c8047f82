/* Reports the arrivals, changes and deaths of the processes of worker.c, without polling.
 *
 *     monitor
 *
 * An event says where to look, and the read that follows says what is there now. */
#include <chubby.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define DIRECTORY "/demo/workers"

struct worker {
    struct worker *next;
    char name[256];
    uint64_t instance, generation;
};

static chubby_session *session;
static struct worker *workers;

static void must(chubby_status status) {
    if (status != CHUBBY_OK) {
        fprintf(stderr, "monitor: %s\n", chubby_error_detail());
        exit(1);
    }
}

/* Returns the link that points to the worker, or else the one at the end of the list. */
static struct worker **find(const char *name) {
    struct worker **link = &workers;
    while (*link && strcmp((*link)->name, name) != 0)
        link = &(*link)->next;
    return link;
}

static void forget(struct worker **link) {
    struct worker *gone = *link;
    printf("gone %s\n", gone->name);
    *link = gone->next;
    free(gone);
}

static void remember(const char *name, const chubby_metadata *file, const char *status) {
    struct worker **link = find(name);
    if (*link && (*link)->generation == file->generation)
        return;
    printf("%s %s %s\n", *link ? "changed" : "arrived", name, status);
    if (!*link && !(*link = calloc(1, sizeof **link)))
        abort();
    snprintf((*link)->name, sizeof(*link)->name, "%s", name);
    (*link)->instance = file->instance;
    (*link)->generation = file->generation;
}

/* Reads one worker's file and reports how it differs from what was known. */
static void look_at(const char *worker_name) {
    char path[512], *status;
    snprintf(path, sizeof path, DIRECTORY "/%s", worker_name);
    const char *name = path + sizeof DIRECTORY;
    chubby_metadata file;
    const chubby_status found = chubby_read(session, path, CHUBBY_FOREVER, &status, NULL, &file);
    if (found != CHUBBY_NOT_FOUND)
        must(found);

    /* Another instance under the same name is a worker that was restarted. */
    struct worker **link = find(name);
    if (*link && (found == CHUBBY_NOT_FOUND || (*link)->instance != file.instance))
        forget(link);
    if (found == CHUBBY_OK)
        remember(name, &file, status);
    chubby_free(status);
}

static void look_at_all(void) {
    for (struct worker *worker = workers, *next; worker; worker = next) {
        next = worker->next;
        look_at(worker->name);
    }
    char **names;
    size_t count;
    const chubby_status status = chubby_list(session, DIRECTORY, CHUBBY_FOREVER, &names, &count);
    if (status != CHUBBY_NOT_FOUND)
        must(status);
    for (size_t i = 0; i < count; i++)
        look_at(names[i]);
    chubby_free(names);
}

int main(void) {
    setvbuf(stdout, NULL, _IOLBF, BUFSIZ);
    must(chubby_connect(NULL, 0, &session));

    /* Watch first and list second, so that nothing falls between the two. */
    chubby_watcher *watcher;
    must(chubby_watch(session, DIRECTORY, 0, 0, &watcher));
    look_at_all();
    for (;;) {
        chubby_event *event;
        must(chubby_watch_next(watcher, CHUBBY_FOREVER, &event));
        if (strcmp(event->path, DIRECTORY) != 0)
            look_at(event->path + sizeof DIRECTORY);
        else if (event->kind == CHUBBY_EVENT_RESYNC || event->kind == CHUBBY_EVENT_DELETED)
            look_at_all();
        chubby_free(event);
    }
}
