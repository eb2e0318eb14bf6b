#include "plugin.hpp"

int main() { return learns_xor() ? 0 : 1; }
