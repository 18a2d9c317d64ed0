// A hot method of a class template in a namespace.
#include "work.h"

namespace store {
template <typename Key> struct Table {
    FUNCTION void find(Key, double seconds) { BURN(seconds); }
};
}

int main() {
    store::Table<int>().find(1, 0.3);
    STAY();
}
