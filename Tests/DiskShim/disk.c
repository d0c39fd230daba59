// A disk that fills up, fails to flush or kills its process, for the files below $DISK_ROOT.
//
// The durability tests compile this and preload it into Probe, which calls the disk_ functions. With $DISK_LOG,
// each change to those files is appended there, in order with what the process prints and sends. A record is the
// line "KIND INODE NUMBER LENGTH" and then LENGTH bytes.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#define REAL(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))

enum { BLOCK = 4096 };

// Held across each operation and its record, so that the log has the order in which they took effect.
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static long budget = -1, counted, operations_left = -1, good_flushes, bad_flushes;

static const char *relative(const char *path) {
  const char *root = getenv("DISK_ROOT");
  size_t length = root ? strlen(root) : 0;
  if (!root || strncmp(path, root, length) != 0) return NULL;
  return path[length] == '/' || path[length] == 0 ? path + length : NULL;
}

static bool is_ours(int descriptor) {
  char link[32], path[PATH_MAX] = {0};
  snprintf(link, sizeof link, "/proc/self/fd/%d", descriptor);
  return readlink(link, path, sizeof path - 1) > 0 && relative(path);
}

static struct stat status_of(int descriptor) {
  struct stat status = {0};
  fstat(descriptor, &status);
  return status;
}

static void record(const char *kind, ino_t inode, long number, const void *bytes, size_t length) {
  static int log = -1;
  if (!getenv("DISK_LOG")) return;
  if (log < 0) log = REAL(open)(getenv("DISK_LOG"), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
  char line[96];
  size_t size = snprintf(line, sizeof line, "%s %ld %ld %zu\n", kind, (long)inode, number, length);
  struct iovec parts[] = {{line, size}, {(void *)bytes, length}};
  if (writev(log, parts, 2) != (ssize_t)(size + length)) abort();
}

static void record_path(const char *kind, ino_t inode, const char *path) {
  record(kind, inode, 0, relative(path), strlen(relative(path)));
}

static void begin(void) {
  pthread_mutex_lock(&lock);
  if (operations_left >= 0 && operations_left-- == 0) kill(getpid(), SIGKILL);
}

static long end(long result) {
  int code = errno;
  pthread_mutex_unlock(&lock);
  errno = code;
  return result;
}

// Other threads may still be at work when the process exits, and none may stop between a change and its record.
__attribute__((destructor)) static void finish(void) { pthread_mutex_lock(&lock); }

static long fail(int code) {
  errno = code;
  return end(-1);
}

static long in_blocks(long size) { return (size + BLOCK - 1) / BLOCK * BLOCK; }

static int count(const char *path, const struct stat *status, int type, struct FTW *place) {
  if (type == FTW_F) counted += in_blocks(status->st_size);
  return 0;
}

static long used(void) {
  counted = 0;
  nftw(getenv("DISK_ROOT"), count, 8, FTW_PHYS);
  return counted;
}

// The size, up to `wanted`, that the budget lets a file have.
static long affordable(int descriptor, long wanted) {
  long held = in_blocks(status_of(descriptor).st_size);
  if (budget < 0 || wanted <= held) return wanted;
  long spare = budget - used();
  long most = held + (spare > 0 ? spare : 0);
  return wanted < most ? wanted : most;
}

// From now on the files may take up `spare` bytes more than they do.
void disk_fill(long spare) {
  pthread_mutex_lock(&lock);
  end(budget = used() + in_blocks(spare));
}

// Lets `count` flushes succeed before those that disk_fail_flushes asks for.
void disk_pass_flushes(long count) { good_flushes = count; }
void disk_fail_flushes(long count) { bad_flushes = count; }

// Kills the process after `count` more operations, just before the next.
void disk_kill_after(long count) { operations_left = count; }

static int open_file(const char *path, int flags, va_list rest) {
  mode_t mode = flags & O_CREAT || (flags & O_TMPFILE) == O_TMPFILE ? va_arg(rest, mode_t) : 0;
  if (!(flags & O_CREAT) || !relative(path)) return REAL(open)(path, flags, mode);
  begin();
  bool is_new = access(path, F_OK) != 0;
  int descriptor = REAL(open)(path, flags, mode);
  if (descriptor >= 0 && is_new) record_path("create", status_of(descriptor).st_ino, path);
  return end(descriptor);
}

#define DEFINE_OPEN(name) \
  int name(const char *path, int flags, ...) { \
    va_list rest; \
    va_start(rest, flags); \
    int descriptor = open_file(path, flags, rest); \
    va_end(rest); \
    return descriptor; \
  }
DEFINE_OPEN(open)
DEFINE_OPEN(open64)

int mkdir(const char *path, mode_t mode) {
  if (!relative(path)) return REAL(mkdir)(path, mode);
  begin();
  struct stat status;
  int result = REAL(mkdir)(path, mode);
  if (result == 0 && stat(path, &status) == 0) record_path("mkdir", status.st_ino, path);
  return end(result);
}

static int remove_with(int (*real)(const char *), const char *path) {
  if (!relative(path)) return real(path);
  begin();
  int result = real(path);
  if (result == 0) record_path("remove", 0, path);
  return end(result);
}

int unlink(const char *path) { return remove_with(REAL(unlink), path); }
int rmdir(const char *path) { return remove_with(REAL(rmdir), path); }
int remove(const char *path) { return remove_with(REAL(remove), path); }

// Like a real disk, it writes what fits and fails only when nothing does.
ssize_t pwrite(int descriptor, const void *bytes, size_t length, off_t offset) {
  if (!is_ours(descriptor)) return REAL(pwrite)(descriptor, bytes, length, offset);
  begin();
  long fitting = affordable(descriptor, offset + length) - offset;
  if (fitting <= 0 && length > 0) return fail(ENOSPC);
  ssize_t written = REAL(pwrite)(descriptor, bytes, fitting, offset);
  if (written > 0) record("write", status_of(descriptor).st_ino, offset, bytes, written);
  return end(written);
}

ssize_t pwrite64(int descriptor, const void *bytes, size_t length, off64_t offset) {
  return pwrite(descriptor, bytes, length, offset);
}

static void record_output(const char *kind, const void *bytes, size_t length) {
  pthread_mutex_lock(&lock);
  record(kind, 0, 0, bytes, length);
  end(0);
}

ssize_t write(int descriptor, const void *bytes, size_t length) {
  if (descriptor == STDOUT_FILENO) record_output("print", bytes, length);
  if (!is_ours(descriptor)) return REAL(write)(descriptor, bytes, length);
  ssize_t written = pwrite(descriptor, bytes, length, lseek(descriptor, 0, SEEK_CUR));
  if (written > 0) lseek(descriptor, written, SEEK_CUR);
  return written;
}

// Only the start is recorded, which has a request's head.
ssize_t send(int descriptor, const void *bytes, size_t length, int flags) {
  record_output("send", bytes, length < 1024 ? length : 1024);
  return REAL(send)(descriptor, bytes, length, flags);
}

int ftruncate(int descriptor, off_t size) {
  if (!is_ours(descriptor)) return REAL(ftruncate)(descriptor, size);
  begin();
  if (affordable(descriptor, size) < size) return fail(ENOSPC);
  int result = REAL(ftruncate)(descriptor, size);
  if (result == 0) record("resize", status_of(descriptor).st_ino, size, "", 0);
  return end(result);
}

int ftruncate64(int descriptor, off64_t size) { return ftruncate(descriptor, size); }

int posix_fallocate(int descriptor, off_t offset, off_t length) {
  if (!is_ours(descriptor)) return REAL(posix_fallocate)(descriptor, offset, length);
  if (offset + length <= status_of(descriptor).st_size) return 0;
  return ftruncate(descriptor, offset + length) == 0 ? 0 : errno;
}

int posix_fallocate64(int descriptor, off64_t offset, off64_t length) {
  return posix_fallocate(descriptor, offset, length);
}

// The real disk is not flushed: it keeps its power, and the tests are faster without.
int fsync(int descriptor) {
  if (!is_ours(descriptor)) return REAL(fsync)(descriptor);
  begin();
  if (good_flushes-- <= 0 && bad_flushes > 0) {
    bad_flushes--;
    return fail(EIO);
  }
  record("flush", status_of(descriptor).st_ino, 0, "", 0);
  return end(0);
}

int fdatasync(int descriptor) { return fsync(descriptor); }
