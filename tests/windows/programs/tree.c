/* A command with a descendant that ignores it. With the argument "leaf" it is that descendant:
 * it keeps the file FILE to itself for as long as it lives. With "probe" it exits with 0 if no
 * process has the file. Otherwise it starts a leaf, prints a line, and exits with 7 when its
 * input ends. Arguments: ROLE FILE. */
#include <stdio.h>
#include <string.h>
#include <windows.h>

static int take(const char *path) {
    return CreateFileA(path, GENERIC_WRITE, 0, NULL, OPEN_ALWAYS, 0, NULL) != INVALID_HANDLE_VALUE;
}

static int start_leaf(const char *path) {
    char self[MAX_PATH], line[2 * MAX_PATH];
    STARTUPINFOA startup = {.cb = sizeof startup};
    PROCESS_INFORMATION leaf;
    GetModuleFileNameA(NULL, self, sizeof self);
    snprintf(line, sizeof line, "tree leaf \"%s\"", path);
    return CreateProcessA(self, line, NULL, NULL, FALSE, DETACHED_PROCESS, NULL, NULL, &startup, &leaf);
}

int main(int argc, char **argv) {
    if (argc != 3) {
        return 2;
    }
    if (strcmp(argv[1], "probe") == 0) {
        return !take(argv[2]);
    }
    if (strcmp(argv[1], "leaf") == 0) {
        if (take(argv[2])) {
            Sleep(INFINITE);
        }
        return 1;
    }
    if (!start_leaf(argv[2])) {
        return 2;
    }
    while (GetFileAttributesA(argv[2]) == INVALID_FILE_ATTRIBUTES) {
        Sleep(5);
    }
    puts("started");
    fflush(stdout);
    while (getchar() != EOF) {
    }
    return 7;
}
