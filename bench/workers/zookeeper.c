/* Times reads through ZooKeeper's C client. */
#define THREADED
#include <zookeeper/zookeeper.h>

#include "timing.h"

static zhandle_t *session;
static char *buffer;

static void read_file(void) {
    int length = (int)size;
    int status = zoo_get(session, path, 0, buffer, &length, NULL);
    require(status == ZOK, zerror(status));
    require((size_t)length == size && buffer[size - 1] == 'x', "read other contents");
}

int main(int argc, char **argv) {
    parse(argc, argv);
    require(strcmp(op, "read") == 0, "unknown operation");
    zoo_set_debug_level(ZOO_LOG_LEVEL_ERROR);
    session = zookeeper_init(address, NULL, 12000, NULL, NULL, 0);
    buffer = malloc(size);
    require(session && buffer, "cannot start a session");
    repeat(read_file);
    return zookeeper_close(session) != ZOK;
}
