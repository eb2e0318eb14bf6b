// primitives/quantized_blocks.hpp has the layout.

KERNEL {
  if (POSITION >= count) return;
  const Index column = POSITION % columns;
  global const uchar* block = blocks_data + POSITION / columns * row_stride + column / 32 * block_bytes;
  const int i = column % 32;
  const int value = block_bytes < 32 ? (block[2 + i % 16] >> i / 16 * 4 & 15) - 8 : (char)block[2 + i];
  store_result(POSITION, from_f16(block[0] | block[1] << 8) * value);
}
