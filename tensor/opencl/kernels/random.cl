// The numbers of primitives/philox.hpp. Each counter gives two elements.

static ulong2 philox(ulong seed, ulong counter) {
  uint2 key = (uint2)((uint)seed, (uint)(seed >> 32));
  uint4 x = (uint4)((uint)counter, (uint)(counter >> 32), 0, 0);
  for (int turn = 0; turn < 10; ++turn) {
    x = (uint4)(mul_hi(0xCD9E8D57U, x.s2) ^ x.s1 ^ key.s0, 0xCD9E8D57U * x.s2,  //
                mul_hi(0xD2511F53U, x.s0) ^ x.s3 ^ key.s1, 0xD2511F53U * x.s0);
    key += (uint2)(0x9E3779B9U, 0xBB67AE85U);
  }
  return (ulong2)(upsample(x.s1, x.s0), upsample(x.s3, x.s2));
}

#define FRACTION(numerator, digits) ((V)(numerator) * ((V)1 / (V)(1UL << (digits))))
#define UNIFORM(word, digits) FRACTION((word) >> (64 - (digits)), digits)

KERNEL {
  if (POSITION >= count) return;
  const ulong2 words = philox(seed, (ulong)first_counter + POSITION);
#if V_IS_INTEGER
  const V first = low + words.s0 % ((ulong)high - low);
  const V second = low + words.s1 % ((ulong)high - low);
#elif IS_NORMAL
  const V radius = sqrt(-2 * log(FRACTION((1UL << 53) - (words.s0 >> 11), 53)));
  const V angle = two_pi * UNIFORM(words.s1, sizeof(V) == 8 ? 53 : 24);
  const V first = radius * cos(angle);
  const V second = radius * sin(angle);
#else
  const V first = UNIFORM(words.s0, DIGITS);
  const V second = UNIFORM(words.s1, DIGITS);
#endif
  store_result(2 * POSITION, first);
  if (2 * POSITION + 1 < elements) store_result(2 * POSITION + 1, second);
}
