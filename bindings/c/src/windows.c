/* The platform on Windows, where Go starts with the DLL and there are no forks or signals. */
#define _WIN32_WINNT 0x0A00
#include "internal.h"

#include <windows.h>

static DWORD detail_slot;

static void WINAPI free_detail(void *detail) { free(detail); }

/* Go's threads never stop, so the DLL is pinned against FreeLibrary. */
__attribute__((constructor)) static void on_load(void) {
    HMODULE self;
    GetModuleHandleExA(GET_MODULE_HANDLE_EX_FLAG_PIN | GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS,
                       (const char *)&detail_slot, &self);
    detail_slot = FlsAlloc(free_detail);
}

static SRWLOCK clients = SRWLOCK_INIT;

void lock_clients(void) { AcquireSRWLockExclusive(&clients); }
void unlock_clients(void) { ReleaseSRWLockExclusive(&clients); }

chubby_status runtime_start(void) { return CHUBBY_OK; }
unsigned runtime_number(void) { return 1; }
chubby_status runtime_call(struct call *call) { return chubby_go_call(call); }
char *const *program_environment(void) { return NULL; }

const char *get_detail(void) { return FlsGetValue(detail_slot); }

void set_detail(char *detail) {
    free(FlsGetValue(detail_slot));
    FlsSetValue(detail_slot, detail);
}

int64_t monotonic_ns(void) { return (int64_t)GetTickCount64() * 1000000; }

int sleep_on(uint32_t *word, int64_t ns) {
    const int64_t ms = ns / 1000000 + 1;
    uint32_t zero = 0;
    WaitOnAddress(word, &zero, sizeof zero, ms < INFINITE ? (DWORD)ms : INFINITE);
    return 0; /* WaitOnAddress can time out early, so the caller goes by monotonic_ns */
}
