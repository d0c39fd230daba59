#define _GNU_SOURCE
#include "bare_websocket.h"

#ifdef __linux__

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <openssl/evp.h>
#include <openssl/sha.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/resource.h>
#include <unistd.h>

#include "frames.h"

enum { event_capacity = 256, read_size = 256 << 10, longest_request = 2048, key_size = 24 };

typedef struct {
  int socket;
  bool is_open, is_closing, awaits_room;
  /// The part of the handshake, or of a frame's header, that has come.
  uint8_t head[longest_request];
  size_t head_size;
  uint8_t mask[mask_size];
  /// The length of the frame that is being echoed, and how much of it has come.
  uint64_t length, offset;
  uint8_t *output;
  size_t capacity, queued, sent;
} connection;

static int listener, epoll;

static bool watch(int operation, int socket, uint32_t events, connection *peer) {
  return epoll_ctl(epoll, operation, socket, &(struct epoll_event){events, {.ptr = peer}}) == 0;
}

static bool reserve(connection *peer, size_t count) {
  if (peer->queued + count <= peer->capacity) return true;
  size_t capacity = 2 * (peer->queued + count);
  uint8_t *output = realloc(peer->output, capacity);
  if (!output) return false;
  peer->output = output;
  peer->capacity = capacity;
  return true;
}

/// A client sends no frame before it has the reply, so all of `bytes` belong to the request.
static bool shake_hands(connection *peer, const uint8_t *bytes, size_t count) {
  if (peer->head_size + count >= longest_request || !reserve(peer, 256)) return false;
  memcpy(peer->head + peer->head_size, bytes, count);
  peer->head_size += count;
  const char *request = (const char *)peer->head, *name = "Sec-WebSocket-Key: ";
  if (!strstr(request, "\r\n\r\n")) return true;
  const char *field = strcasestr(request, name);
  if (!field) return false;

  char keyed[64];
  uint8_t digest[SHA_DIGEST_LENGTH], proof[32];
  snprintf(keyed, sizeof keyed, "%.*s258EAFA5-E914-47DA-95CA-C5AB0DC85B11", key_size, field + strlen(name));
  SHA1((const uint8_t *)keyed, strlen(keyed), digest);
  EVP_EncodeBlock(proof, digest, sizeof digest);
  peer->queued = (size_t)snprintf(
    (char *)peer->output, peer->capacity,
    "HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n"
    "Sec-WebSocket-Accept: %s\r\n\r\n",
    proof);
  peer->head_size = 0;
  peer->is_open = true;
  return true;
}

/// Takes one byte of a header, and after the last queues the header of the answer.
static void read_header(connection *peer, uint8_t byte) {
  peer->head[peer->head_size++] = byte;
  uint8_t short_length = peer->head[1] & 127, opcode = peer->head[0] & 15;
  size_t extra = short_length == 127 ? 8 : short_length == 126 ? 2 : 0;
  if (peer->head_size < 2 + extra + mask_size) return;

  peer->length = extra ? 0 : short_length;
  for (size_t i = 0; i < extra; i++) peer->length = peer->length << 8 | peer->head[2 + i];
  memcpy(peer->mask, peer->head + 2 + extra, mask_size);
  peer->head_size = peer->offset = 0;
  peer->is_closing |= opcode == close_opcode;
  uint8_t first = opcode == ping_opcode ? final_bit | pong_opcode : peer->head[0];
  peer->queued += write_header(peer->output + peer->queued, first, peer->length);
}

/// Payloads go back as they come, so that the server never waits for the end of a large message.
static bool echo(connection *peer, const uint8_t *bytes, size_t count) {
  if (!reserve(peer, count + longest_header)) return false;
  for (const uint8_t *end = bytes + count; bytes < end;) {
    uint64_t missing = peer->length - peer->offset;
    if (missing == 0) {
      read_header(peer, *bytes++);
      continue;
    }
    size_t part = missing < (size_t)(end - bytes) ? missing : (size_t)(end - bytes);
    copy_masked(peer->output + peer->queued, bytes, part, peer->mask, peer->offset);
    bytes += part;
    peer->queued += part;
    peer->offset += part;
  }
  return true;
}

/// Returns whether the connection goes on.
static bool serve(connection *peer) {
  static uint8_t input[read_size];
  ssize_t count = read(peer->socket, input, sizeof input);
  if (count == 0 || (count < 0 && errno != EAGAIN)) return false;
  if (count > 0 && !(peer->is_open ? echo : shake_hands)(peer, input, (size_t)count)) return false;

  if (peer->sent < peer->queued) {
    count = send(peer->socket, peer->output + peer->sent, peer->queued - peer->sent, MSG_NOSIGNAL);
    if (count < 0 && errno != EAGAIN) return false;
    if (count > 0) peer->sent += (size_t)count;
  }
  bool has_more = peer->sent < peer->queued;
  if (!has_more) peer->sent = peer->queued = 0;
  if (!has_more && peer->is_closing && peer->offset == peer->length) return false;
  if (has_more == peer->awaits_room) return true;
  peer->awaits_room = has_more;
  return watch(EPOLL_CTL_MOD, peer->socket, has_more ? EPOLLIN | EPOLLOUT : EPOLLIN, peer);
}

static void drop(connection *peer) {
  // Closing alone would leave it watched while a child that is being started has a copy.
  watch(EPOLL_CTL_DEL, peer->socket, 0, peer);
  close(peer->socket);
  free(peer->output);
  free(peer);
}

static void admit(void) {
  connection *peer = calloc(1, sizeof *peer);
  if (!peer) return;
  peer->socket = accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
  setsockopt(peer->socket, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
  if (!watch(EPOLL_CTL_ADD, peer->socket, EPOLLIN, peer)) drop(peer);
}

static void *run(void *unused) {
  for (struct epoll_event events[event_capacity];;) {
    int count = epoll_wait(epoll, events, event_capacity, -1);
    for (int i = 0; i < count; i++) {
      connection *peer = events[i].data.ptr;
      if (!peer) admit();
      else if (!serve(peer)) drop(peer);
    }
  }
}

uint16_t echo_server_start(void) {
  struct rlimit files;
  if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
  }
  struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  socklen_t size = sizeof address;
  pthread_t thread;
  listener = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
  epoll = epoll_create1(EPOLL_CLOEXEC);
  bool is_serving = bind(listener, (struct sockaddr *)&address, size) == 0 && listen(listener, SOMAXCONN) == 0
    && getsockname(listener, (struct sockaddr *)&address, &size) == 0
    && watch(EPOLL_CTL_ADD, listener, EPOLLIN, NULL) && pthread_create(&thread, NULL, run, NULL) == 0;
  return is_serving ? ntohs(address.sin_port) : 0;
}

#else

// The server is defined by epoll. Elsewhere the package builds, and the benchmark says that it cannot run.
uint16_t echo_server_start(void) { return 0; }

#endif
