// The yardstick for WebSockets: an echo server, and a client with nothing on top of its socket.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/// Serves 127.0.0.1 on a thread of its own, until the process ends. Returns the port, or 0 on failure.
///
/// It also lets this process and its children open as many files as the system allows.
uint16_t echo_server_start(void);

typedef struct bare_socket bare_socket;

/// Opens a blocking WebSocket to 127.0.0.1, for messages of `size` bytes. NULL on failure.
bare_socket *_Nullable bare_socket_open(uint16_t port, size_t size);

/// Masks and writes one binary message.
bool bare_socket_send(bare_socket *_Nonnull client, const uint8_t *_Nonnull message);

/// Reads one message, and tells whether it is `expected`.
bool bare_socket_receive(bare_socket *_Nonnull client, const uint8_t *_Nonnull expected);

void bare_socket_close(bare_socket *_Nonnull client);
