/* Does what `sc control chubby paramchange` does, which Wine's sc cannot. */
#include <windows.h>

int main(void) {
    SERVICE_STATUS status;
    SC_HANDLE manager = OpenSCManagerA(NULL, NULL, SC_MANAGER_CONNECT);
    SC_HANDLE service = OpenServiceA(manager, "chubby", SERVICE_PAUSE_CONTINUE);
    return ControlService(service, SERVICE_CONTROL_PARAMCHANGE, &status) ? 0 : 1;
}
