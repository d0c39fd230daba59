// Preloaded into a probe in place of the system's resolver, so that no name leaves the machine.
// Names under hang.test never get an answer, the first lookup of flaky.test fails, and any other is 127.0.0.1.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <netdb.h>
#include <string.h>
#include <unistd.h>

int getaddrinfo(const char *name, const char *service, const struct addrinfo *hints, struct addrinfo **found) {
  if (name && strstr(name, ".hang.test")) {
    sleep(300);
    return EAI_AGAIN;
  }
  // A recent libcurl makes one lookup as two calls, for IPv4 and for IPv6.
  static int has_failed[2];
  int is_ipv6 = hints && hints->ai_family == AF_INET6;
  if (name && !strcmp(name, "flaky.test") && !has_failed[is_ipv6]++) return EAI_AGAIN;
  __typeof__(getaddrinfo) *real = dlsym(RTLD_NEXT, "getaddrinfo");
  struct addrinfo numeric = hints ? *hints : (struct addrinfo){0};
  numeric.ai_flags |= AI_NUMERICHOST;
  return real("127.0.0.1", service, &numeric, found);
}
