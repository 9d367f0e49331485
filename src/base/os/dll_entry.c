/* The entry point of planish.dll, when MinGW builds it.
 *
 * The DLL is never unloaded, so it is detached only when the process ends. Windows has killed the other
 * threads by then, and one may have held a lock of the runtime's, for which a static object's destructor
 * would wait for ever. So none is run.
 */
#include <windows.h>

BOOL WINAPI DllMainCRTStartup(HANDLE module, DWORD reason, LPVOID reserved);

BOOL WINAPI enter_dll(HANDLE module, DWORD reason, LPVOID reserved) {
  return reason == DLL_PROCESS_DETACH ? TRUE : DllMainCRTStartup(module, reason, reserved);
}
