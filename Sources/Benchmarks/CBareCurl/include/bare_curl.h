// The yardstick: requests on libcurl's multi interface with nothing on top of it.
#pragma once

#include <stddef.h>

typedef struct bare_curl bare_curl;

/// Hears how many seconds one request took.
typedef void (*bare_curl_report)(void *_Nonnull context, double seconds);

/// Prepares `width` handles, each of which must get a 200 with `size` bytes from `url`. NULL on failure.
///
/// `roots` is a file of certificates to trust. With `json` the requests are POSTs of it.
bare_curl *_Nullable bare_curl_create(
  const char *_Nonnull url, int width, size_t size, const char *_Nullable roots, const char *_Nullable json);

/// Keeps every handle busy for `seconds`. Returns NULL, or what was wrong with a reply.
const char *_Nullable bare_curl_run(
  bare_curl *_Nonnull client, double seconds, bare_curl_report _Nonnull report, void *_Nonnull context);

/// Sends this header line with every request.
void bare_curl_add_header(bare_curl *_Nonnull client, const char *_Nonnull line);

/// Gives each request a URL of its own: `prefix` and a number.
void bare_curl_number_urls(bare_curl *_Nonnull client, const char *_Nonnull prefix);

void bare_curl_destroy(bare_curl *_Nonnull client);
