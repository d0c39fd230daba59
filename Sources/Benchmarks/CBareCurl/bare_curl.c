#include "bare_curl.h"

#ifdef __linux__

#include <curl/curl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <time.h>
#include <unistd.h>

enum { event_capacity = 256, patience_in_seconds = 30 };

typedef struct {
  CURL *handle;
  size_t received;
  double start;
} transfer;

struct bare_curl {
  CURLM *multi;
  struct curl_slist *headers;
  int epoll;
  /// When libcurl next wants to be called, or a negative number for never.
  double timer;
  /// If set, each request has this URL with a new number after it.
  char *url_prefix;
  long serial;
  size_t size;
  int width;
  transfer transfers[];
};

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static size_t on_body(char *bytes, size_t size, size_t count, void *context) {
  ((transfer *)context)->received += size * count;
  return size * count;
}

static int on_socket(CURL *handle, curl_socket_t socket, int wish, void *context, void *is_watched) {
  bare_curl *client = context;
  if (wish == CURL_POLL_REMOVE) {
    epoll_ctl(client->epoll, EPOLL_CTL_DEL, socket, NULL);
    return 0;
  }
  struct epoll_event event = {
    .events = (wish & CURL_POLL_IN ? EPOLLIN : 0) | (wish & CURL_POLL_OUT ? EPOLLOUT : 0),
    .data.fd = socket,
  };
  curl_multi_assign(client->multi, socket, client);
  return epoll_ctl(client->epoll, is_watched ? EPOLL_CTL_MOD : EPOLL_CTL_ADD, socket, &event);
}

static int on_timer(CURLM *multi, long milliseconds, void *context) {
  ((bare_curl *)context)->timer = milliseconds < 0 ? -1 : now() + (double)milliseconds / 1e3;
  return 0;
}

static void begin(bare_curl *client, transfer *request) {
  request->received = 0;
  request->start = now();
  if (client->url_prefix) {
    char url[256];
    snprintf(url, sizeof url, "%s%ld", client->url_prefix, client->serial++);
    curl_easy_setopt(request->handle, CURLOPT_URL, url);
  }
  curl_multi_add_handle(client->multi, request->handle);
}

/// Gives libcurl its timer if that is due, and otherwise whatever its sockets are ready for.
static void turn(bare_curl *client) {
  int running;
  double wait = client->timer < 0 ? 1 : client->timer - now();
  if (wait <= 0) {
    client->timer = -1;
    curl_multi_socket_action(client->multi, CURL_SOCKET_TIMEOUT, 0, &running);
    return;
  }
  struct epoll_event events[event_capacity];
  int count = epoll_wait(client->epoll, events, event_capacity, (int)(wait * 1e3) + 1);
  for (int index = 0; index < count; index++) {
    uint32_t ready = events[index].events;
    int mask = (ready & EPOLLIN ? CURL_CSELECT_IN : 0) | (ready & EPOLLOUT ? CURL_CSELECT_OUT : 0) |
               (ready & (EPOLLERR | EPOLLHUP) ? CURL_CSELECT_ERR : 0);
    curl_multi_socket_action(client->multi, events[index].data.fd, mask, &running);
  }
}

const char *bare_curl_run(bare_curl *client, double seconds, bare_curl_report report, void *context) {
  double end = now() + seconds;
  for (int index = 0; index < client->width; index++) begin(client, &client->transfers[index]);

  for (int active = client->width; active > 0;) {
    if (now() > end + patience_in_seconds) return "The server stopped answering.";
    turn(client);
    int queued;
    for (CURLMsg *message; (message = curl_multi_info_read(client->multi, &queued));) {
      if (message->data.result != CURLE_OK) return curl_easy_strerror(message->data.result);
      transfer *request;
      long status;
      curl_easy_getinfo(message->easy_handle, CURLINFO_PRIVATE, &request);
      curl_easy_getinfo(message->easy_handle, CURLINFO_RESPONSE_CODE, &status);
      curl_multi_remove_handle(client->multi, request->handle);
      if (status != 200 || request->received != client->size) return "A reply had the wrong status or size.";

      double finish = now();
      report(context, finish - request->start);
      if (finish < end) {
        begin(client, request);
      } else {
        active--;
      }
    }
  }
  return NULL;
}

bare_curl *bare_curl_create(const char *url, int width, size_t size, const char *roots, const char *json) {
  if (width < 1 || curl_global_init(CURL_GLOBAL_ALL) != CURLE_OK) return NULL;
  bare_curl *client = calloc(1, sizeof(bare_curl) + (size_t)width * sizeof(transfer));
  if (!client) return NULL;
  client->multi = curl_multi_init();
  client->epoll = epoll_create1(EPOLL_CLOEXEC);
  client->timer = -1;
  client->size = size;
  client->width = width;
  if (json) client->headers = curl_slist_append(NULL, "Content-Type: application/json");

  int failed = client->epoll < 0 || curl_multi_setopt(client->multi, CURLMOPT_SOCKETFUNCTION, on_socket) ||
               curl_multi_setopt(client->multi, CURLMOPT_SOCKETDATA, client) ||
               curl_multi_setopt(client->multi, CURLMOPT_TIMERFUNCTION, on_timer) ||
               curl_multi_setopt(client->multi, CURLMOPT_TIMERDATA, client) ||
               curl_multi_setopt(client->multi, CURLMOPT_MAXCONNECTS, (long)width);
  for (int index = 0; index < width && !failed; index++) {
    transfer *request = &client->transfers[index];
    CURL *handle = request->handle = curl_easy_init();
    failed = curl_easy_setopt(handle, CURLOPT_URL, url) || curl_easy_setopt(handle, CURLOPT_PROXY, "") ||
             curl_easy_setopt(handle, CURLOPT_NOSIGNAL, 1L) ||
             curl_easy_setopt(handle, CURLOPT_PRIVATE, request) ||
             curl_easy_setopt(handle, CURLOPT_WRITEFUNCTION, on_body) ||
             curl_easy_setopt(handle, CURLOPT_WRITEDATA, request) ||
             curl_easy_setopt(handle, CURLOPT_HTTPHEADER, client->headers) ||
             (json && curl_easy_setopt(handle, CURLOPT_COPYPOSTFIELDS, json)) ||
             // Waiting makes HTTP/2 requests share a connection. One file and no folder is read only once.
             (roots && (curl_easy_setopt(handle, CURLOPT_CAINFO, roots) ||
                        curl_easy_setopt(handle, CURLOPT_CAPATH, NULL) ||
                        curl_easy_setopt(handle, CURLOPT_PIPEWAIT, 1L)));
  }
  if (!failed) return client;
  bare_curl_destroy(client);
  return NULL;
}

void bare_curl_add_header(bare_curl *client, const char *line) {
  client->headers = curl_slist_append(client->headers, line);
  for (int index = 0; index < client->width; index++) {
    curl_easy_setopt(client->transfers[index].handle, CURLOPT_HTTPHEADER, client->headers);
  }
}

void bare_curl_number_urls(bare_curl *client, const char *prefix) { client->url_prefix = strdup(prefix); }

void bare_curl_destroy(bare_curl *client) {
  free(client->url_prefix);
  for (int index = 0; index < client->width; index++) curl_easy_cleanup(client->transfers[index].handle);
  curl_multi_cleanup(client->multi);
  curl_slist_free_all(client->headers);
  close(client->epoll);
  free(client);
}

#else

// The yardstick is defined by epoll. Elsewhere the package builds, and the benchmark says that it cannot run.

bare_curl *bare_curl_create(const char *url, int width, size_t size, const char *roots, const char *json) {
  return NULL;
}

const char *bare_curl_run(bare_curl *client, double seconds, bare_curl_report report, void *context) {
  return "The benchmark needs Linux.";
}

void bare_curl_add_header(bare_curl *client, const char *line) {}
void bare_curl_number_urls(bare_curl *client, const char *prefix) {}
void bare_curl_destroy(bare_curl *client) {}

#endif
