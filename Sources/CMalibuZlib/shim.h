#pragma once

#include <zlib.h>

// inflateInit2 is a macro, which Swift does not import.
static inline int malibu_inflate_init(z_stream *stream, int window_bits) {
  return inflateInit2(stream, window_bits);
}

// So is deflateInit2.
static inline int malibu_deflate_init(z_stream *stream, int window_bits, int memory_level) {
  return deflateInit2(stream, Z_DEFAULT_COMPRESSION, Z_DEFLATED, window_bits, memory_level, Z_DEFAULT_STRATEGY);
}
