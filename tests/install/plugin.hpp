#pragma once

/// Trains a network on XOR, in a shared library that has Ebb inside.
bool learns_xor();
