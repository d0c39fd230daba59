// The parts of a frame that the server and the client both handle.
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <string.h>

enum { final_bit = 0x80, mask_bit = 0x80, binary_opcode = 2, close_opcode = 8, ping_opcode = 9, pong_opcode = 10 };
enum { mask_size = 4, longest_header = 14 };

/// Writes a header up to its mask, and returns its size.
static inline size_t write_header(uint8_t *to, uint8_t first, uint64_t length) {
  size_t extra = length < 126 ? 0 : length < 65536 ? 2 : 8;
  to[0] = first;
  to[1] = extra == 0 ? (uint8_t)length : extra == 2 ? 126 : 127;
  for (size_t i = 0; i < extra; i++) to[2 + i] = (uint8_t)(length >> 8 * (extra - 1 - i));
  return 2 + extra;
}

/// Copies bytes that start at `offset` in a payload, and masks or unmasks them.
static inline void copy_masked(
  uint8_t *restrict to, const uint8_t *restrict from, size_t count, const uint8_t *mask, size_t offset) {
  typedef uint8_t block __attribute__((vector_size(16)));
  block key, bytes;
  for (size_t i = 0; i < sizeof key; i++) key[i] = mask[(offset + i) % mask_size];
  size_t done = 0;
  for (; done + sizeof key <= count; done += sizeof key) {
    memcpy(&bytes, from + done, sizeof bytes);
    bytes ^= key;
    memcpy(to + done, &bytes, sizeof bytes);
  }
  for (; done < count; done++) to[done] = from[done] ^ mask[(offset + done) % mask_size];
}
