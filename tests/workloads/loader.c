/* loader SECONDS LIBRARY...: runs each library in turn, and fails unless all were at one address. */
#include "work.h"
#include <dlfcn.h>

int main(int count, char **words) {
    void *first = NULL;
    for (int index = 2; index < count; index++) {
        void *library = dlopen(words[index], RTLD_NOW);
        void (*enter)(double) = dlsym(library, "enter");
        if (first && first != (void *)enter) return 1;
        first = enter;
        enter(atof(words[1]));
        dlclose(library);
    }
    return 0;
}
