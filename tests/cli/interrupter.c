/* Preloaded into the command, it raises the signal INTERRUPT_SIGNAL just before the INTERRUPT_AT-th call that
 * syncs a file or changes a name. */
#include <dlfcn.h>
#include <stdlib.h>

/* Declared here, since <signal.h> would also declare the functions below. */
int raise(int signal);

static int number_in(const char* variable) {
  const char* const text = getenv(variable);
  return text != NULL ? (int)strtol(text, NULL, 10) : 0;
}

static void* counted(const char* function) {
  static int calls = 0;
  if (++calls == number_in("INTERRUPT_AT")) raise(number_in("INTERRUPT_SIGNAL"));
  return dlsym(RTLD_NEXT, function);
}

int fsync(int file) {
  return ((int (*)(int))counted("fsync"))(file);
}

int link(const char* from, const char* to) {
  return ((int (*)(const char*, const char*))counted("link"))(from, to);
}

int unlink(const char* path) {
  return ((int (*)(const char*))counted("unlink"))(path);
}

int rename(const char* from, const char* to) {
  return ((int (*)(const char*, const char*))counted("rename"))(from, to);
}

int renameat2(int from_folder, const char* from, int to_folder, const char* to, unsigned flags) {
  return ((int (*)(int, const char*, int, const char*, unsigned))counted("renameat2"))(from_folder, from,
                                                                                       to_folder, to, flags);
}
