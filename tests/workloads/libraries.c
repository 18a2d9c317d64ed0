/* libraries SECONDS LIBRARY...: runs the `enter` of each library in turn, and keeps all loaded. */
#include "work.h"
#include <dlfcn.h>

int main(int count, char **words) {
    for (int index = 2; index < count; index++) {
        void (*enter)(double) = dlsym(dlopen(words[index], RTLD_NOW), "enter");
        enter(atof(words[1]));
    }
    return 0;
}
