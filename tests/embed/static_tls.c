/* Fills the static TLS space, then loads a program that is built as a library, and runs it.
 *
 *   static_tls FILLERS PROGRAM.so ARGUMENT...      FILLERS holds 0.so, 1.so, ...
 *
 * With -DFILLER this file is one of those.
 */
#ifdef FILLER
static __thread __attribute__((tls_model("initial-exec"))) char space[16];
char *address(void) { return space; }
#else
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

int main(int argc, char **argv) {
    char path[4096];
    int count = 0;
    do snprintf(path, sizeof path, "%s/%d.so", argv[1], count++);
    while (dlopen(path, RTLD_NOW));
    const char *refusal = dlerror();
    if (count == 1 || !strstr(refusal, "static TLS")) return fprintf(stderr, "%s\n", refusal), 1;

    if (dlopen("libdunnock.so", RTLD_NOW | RTLD_NOLOAD)) return fputs("loaded early\n", stderr), 1;
    void *program = dlopen("libdunnock.so", RTLD_NOW) ? dlopen(argv[2], RTLD_NOW) : NULL;
    if (!program) return fprintf(stderr, "%s\n", dlerror()), 1;
    return ((int (*)(int, char **))dlsym(program, "main"))(argc - 2, argv + 2);
}
#endif
