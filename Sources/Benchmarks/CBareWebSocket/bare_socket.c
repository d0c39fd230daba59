#include "bare_websocket.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <unistd.h>

#include "frames.h"

/// Room to read many small messages in one call.
enum { spare_input = 16 << 10 };

struct bare_socket {
  int socket;
  size_t size;
  uint8_t masks[256];
  size_t masks_left;
  uint8_t *output, *input;
  /// The part of `input` that has come and is not yet used.
  size_t start, end;
};

static bool write_all(bare_socket *client, const void *bytes, size_t count) {
  return send(client->socket, bytes, count, MSG_NOSIGNAL) == (ssize_t)count;
}

static bool read_at_least(bare_socket *client, size_t count) {
  if (client->end - client->start >= count) return true;
  memmove(client->input, client->input + client->start, client->end - client->start);
  client->end -= client->start;
  client->start = 0;
  while (client->end < count) {
    ssize_t more = read(client->socket, client->input + client->end, client->size + spare_input - client->end);
    if (more <= 0) return false;
    client->end += (size_t)more;
  }
  return true;
}

static bool shake_hands(bare_socket *client, uint16_t port) {
  const char *request = "GET / HTTP/1.1\r\nHost: 127.0.0.1\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n"
                        "Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\r\n";
  struct sockaddr_in address = {
    .sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
  if (connect(client->socket, (struct sockaddr *)&address, sizeof address) != 0) return false;
  setsockopt(client->socket, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
  if (!write_all(client, request, strlen(request))) return false;
  for (; read_at_least(client, 4); client->start++) {
    if (memcmp(client->input + client->start, "\r\n\r\n", 4) != 0) continue;
    client->start += 4;
    return true;
  }
  return false;
}

bare_socket *bare_socket_open(uint16_t port, size_t size) {
  bare_socket *client = calloc(1, sizeof *client);
  if (!client) return NULL;
  client->socket = socket(AF_INET, SOCK_STREAM, 0);
  client->size = size;
  client->output = malloc(size + longest_header);
  client->input = malloc(size + spare_input);
  if (client->output && client->input && shake_hands(client, port)) return client;
  bare_socket_close(client);
  return NULL;
}

bool bare_socket_send(bare_socket *client, const uint8_t *message) {
  if (client->masks_left == 0) {
    if (getentropy(client->masks, sizeof client->masks) != 0) return false;
    client->masks_left = sizeof client->masks;
  }
  client->masks_left -= mask_size;
  const uint8_t *mask = client->masks + client->masks_left;
  size_t header = write_header(client->output, final_bit | binary_opcode, client->size);
  client->output[1] |= mask_bit;
  memcpy(client->output + header, mask, mask_size);
  copy_masked(client->output + header + mask_size, message, client->size, mask, 0);
  return write_all(client, client->output, header + mask_size + client->size);
}

bool bare_socket_receive(bare_socket *client, const uint8_t *expected) {
  uint8_t header[longest_header];
  size_t size = write_header(header, final_bit | binary_opcode, client->size);
  if (!read_at_least(client, size + client->size)) return false;
  const uint8_t *frame = client->input + client->start;
  client->start += size + client->size;
  return memcmp(frame, header, size) == 0 && memcmp(frame + size, expected, client->size) == 0;
}

void bare_socket_close(bare_socket *client) {
  close(client->socket);
  free(client->output);
  free(client->input);
  free(client);
}
