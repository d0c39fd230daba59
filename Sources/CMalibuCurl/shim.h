// Swift cannot call variadic C functions, so each of libcurl's gets a wrapper for each argument type.
#pragma once

#include <curl/curl.h>
#include <dlfcn.h>
#include <poll.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/socket.h>

#ifdef __linux__
#include <linux/sockios.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#endif

#define MALIBU_SETTER(name, type) \
  static inline CURLcode name(CURL *handle, CURLoption option, type value) { \
    return curl_easy_setopt(handle, option, value); \
  }

MALIBU_SETTER(malibu_set_long, long)
MALIBU_SETTER(malibu_set_offset, curl_off_t)
MALIBU_SETTER(malibu_set_pointer, const void *)
MALIBU_SETTER(malibu_set_data_callback, curl_write_callback)
MALIBU_SETTER(malibu_set_prereq_callback, curl_prereq_callback)
MALIBU_SETTER(malibu_set_debug_callback, curl_debug_callback)
MALIBU_SETTER(malibu_set_lookup_callback, curl_resolver_start_callback)
MALIBU_SETTER(malibu_set_open_callback, curl_opensocket_callback)
MALIBU_SETTER(malibu_set_close_callback, curl_closesocket_callback)

#define MALIBU_GETTER(name, type) \
  static inline type name(CURL *handle, CURLINFO info) { \
    type value = 0; \
    curl_easy_getinfo(handle, info, &value); \
    return value; \
  }

MALIBU_GETTER(malibu_get_long, long)
MALIBU_GETTER(malibu_get_offset, curl_off_t)
MALIBU_GETTER(malibu_get_string, const char *)
MALIBU_GETTER(malibu_get_socket, curl_socket_t)

#define MALIBU_MULTI_SETTER(name, type) \
  static inline CURLMcode name(CURLM *multi, CURLMoption option, type value) { \
    return curl_multi_setopt(multi, option, value); \
  }

MALIBU_MULTI_SETTER(malibu_multi_set_long, long)
MALIBU_MULTI_SETTER(malibu_multi_set_pointer, void *)
MALIBU_MULTI_SETTER(malibu_multi_set_socket_callback, curl_socket_callback)
MALIBU_MULTI_SETTER(malibu_multi_set_timer_callback, curl_multi_timer_callback)

static inline CURLSHcode malibu_share(CURLSH *share, curl_lock_data what) {
  return curl_share_setopt(share, CURLSHOPT_SHARE, what);
}

#ifdef __linux__
// A function of the OpenSSL that libcurl has loaded, or NULL. A null handle is RTLD_DEFAULT.
static inline void *malibu_openssl_function(const char *name) { return dlsym(NULL, name); }

// A BIO_callback_fn_ex. It reports a write as done if the peer has reset the connection and left bytes unread.
static inline long malibu_excuse_write(
    void *bio, int operation, const char *bytes, size_t count, int flags, long argument, int result, size_t *written) {
  // BIO_CB_WRITE | BIO_CB_RETURN
  if (operation != 0x83 || result > 0) return result;
  void *(*get_argument)(void *) = malibu_openssl_function("BIO_get_callback_arg");
  if (!get_argument) return result;
  struct pollfd watch = {(int)(intptr_t)get_argument(bio), 0, 0};
  int unread = 0;
  if (poll(&watch, 1, 0) <= 0 || ioctl(watch.fd, FIONREAD, &unread) != 0 || unread == 0) return result;
  *written = count;
  return 1;
}
#endif

// libcurl gives up at a failed write, and nobody else can decrypt a reply that came just before the reset. With
// OpenSSL, this keeps the writes of the handle's connection from failing until libcurl has read that reply.
static inline void malibu_read_before_failing_writes(CURL *handle, int descriptor) {
#ifdef __linux__
  struct curl_tlssessioninfo *session = NULL;
  curl_easy_getinfo(handle, CURLINFO_TLS_SSL_PTR, &session);
  if (!session || session->backend != CURLSSLBACKEND_OPENSSL || !session->internals) return;
  void *(*get_output)(void *) = malibu_openssl_function("SSL_get_wbio");
  void (*set_argument)(void *, void *) = malibu_openssl_function("BIO_set_callback_arg");
  void (*set_callback)(void *, __typeof__(malibu_excuse_write) *) = malibu_openssl_function("BIO_set_callback_ex");
  void *bio = get_output && set_argument && set_callback ? get_output(session->internals) : NULL;
  if (!bio) return;
  set_argument(bio, (void *)(intptr_t)descriptor);
  set_callback(bio, malibu_excuse_write);
#endif
}

// Whether the peer has closed its end, even if unread bytes such as a TLS alert come before the close.
static inline bool malibu_peer_has_closed(int descriptor) {
#ifdef __linux__
  // POLLRDHUP has the same value, but only under _GNU_SOURCE.
  struct pollfd watch = {descriptor, EPOLLRDHUP, 0};
  return poll(&watch, 1, 0) > 0;
#else
  char byte;
  return recv(descriptor, &byte, 1, MSG_PEEK | MSG_DONTWAIT) == 0;
#endif
}

// Whether a read would not block, because bytes, a close or an error have arrived.
static inline bool malibu_is_readable(int descriptor) {
  struct pollfd watch = {descriptor, POLLIN, 0};
  return poll(&watch, 1, 0) > 0;
}

// How long ago the last byte arrived on a TCP socket, or -1 if the system does not say.
static inline int64_t malibu_milliseconds_since_input(int descriptor) {
#ifdef __linux__
  struct tcp_info info;
  socklen_t size = sizeof info;
  if (getsockopt(descriptor, IPPROTO_TCP, TCP_INFO, &info, &size) == 0) return info.tcpi_last_data_recv;
#endif
  return -1;
}

// How long ago a TCP socket last got bytes through, or -1 if the system does not say. Sending alone may be a
// retransmission to a dead peer, and an acknowledgement alone the answer of one that has no room.
static inline int64_t malibu_milliseconds_since_output(int descriptor) {
#ifdef __linux__
  struct tcp_info info;
  socklen_t size = sizeof info;
  if (getsockopt(descriptor, IPPROTO_TCP, TCP_INFO, &info, &size) == 0) {
    return info.tcpi_last_data_sent > info.tcpi_last_ack_recv ? info.tcpi_last_data_sent : info.tcpi_last_ack_recv;
  }
#endif
  return -1;
}

// How many written bytes still wait for the peer to make room, or 0 if the system does not say.
static inline int malibu_unsent_bytes(int descriptor) {
  int count = 0;
#ifdef __linux__
  ioctl(descriptor, SIOCOUTQNSD, &count);
#endif
  return count;
}

// From libcurl 8.20 name lookups share 20 threads, so a few that hang would stall every host. The numbers are
// CURLMOPT_RESOLVE_THREADS_MAX and CURLMOPT_QUICK_EXIT. An older libcurl refuses both, and needs neither.
static inline void malibu_allow_lookups(CURLM *multi, long count) {
  curl_multi_setopt(multi, (CURLMoption)20, count);
  curl_multi_setopt(multi, (CURLMoption)21, 1L);
}

// On Linux the name of a Foundation thread does not reliably reach the system.
static inline void malibu_name_this_thread(const char *name) {
#ifdef __linux__
  prctl(PR_SET_NAME, name, 0, 0, 0);
#else
  pthread_setname_np(name);
#endif
}
