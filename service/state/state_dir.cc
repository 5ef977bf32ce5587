#include "service/state/state_dir.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <filesystem>

#include "absl/log/log.h"
#include "absl/memory/memory.h"
#include "absl/strings/str_cat.h"
#include "service/base/files.h"
#include "service/observe/logging/logging.h"

namespace penstock {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kUnfinished = ".unfinished";
constexpr mode_t kOwnerOnly = 0600;

absl::Status Failed(std::string_view action, std::string_view path) {
  return absl::ErrnoToStatus(errno, absl::StrCat("cannot ", action, " ", path));
}

}  // namespace

absl::StatusOr<std::unique_ptr<StateDir>> StateDir::Open(std::string path) {
  std::error_code error;
  if (fs::create_directories(path, error)) fs::permissions(path, fs::perms::owner_all, error);
  if (!error && access(path.c_str(), W_OK) != 0) error.assign(errno, std::generic_category());
  if (error) {
    return absl::FailedPreconditionError(
        absl::StrCat("cannot keep state in ", path, ": ", error.message(), "; set --state-dir"));
  }
  const int descriptor = open(path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (descriptor < 0) return Failed("open", path);
  auto directory = absl::WrapUnique(new StateDir(std::move(path), descriptor));

  if (flock(descriptor, LOCK_EX | LOCK_NB) != 0) {
    if (errno != EWOULDBLOCK) return Failed("lock", directory->path_);
    return absl::FailedPreconditionError(
        absl::StrCat("another penstock is using the state directory ", directory->path_,
                     "; stop it, or give this one its own --state-dir"));
  }
  for (const std::string& name : directory->List()) {
    if (name.ends_with(kUnfinished)) directory->Remove(name);
  }
  return directory;
}

StateDir::~StateDir() { close(descriptor_); }

std::string StateDir::PathOf(std::string_view name) const { return absl::StrCat(path_, "/", name); }

std::vector<std::string> StateDir::List() const {
  std::vector<std::string> names;
  std::error_code error;
  for (fs::directory_iterator entry(path_, error), end; entry != end; entry.increment(error)) {
    names.push_back(entry->path().filename());
  }
  std::ranges::sort(names);
  return names;
}

int64_t StateDir::DiskBytes(std::string_view name) const {
  constexpr int64_t kPageBytes = 4096;
  std::error_code error;
  const auto bytes = static_cast<int64_t>(fs::file_size(PathOf(name), error));
  return error ? 0 : (bytes + kPageBytes - 1) / kPageBytes * kPageBytes;
}

int64_t StateDir::FreeBytes() const {
  std::error_code error;
  const fs::space_info space = fs::space(path_, error);
  if (error || space.capacity == 0) return INT64_MAX;
  // Root may also use the blocks that are held in reserve.
  return static_cast<int64_t>(
      std::min<uintmax_t>(geteuid() == 0 ? space.free : space.available, INT64_MAX));
}

absl::Status StateDir::Write(std::string_view name,
                             absl::FunctionRef<absl::Status(Append)> produce) const {
  const std::string path = PathOf(name);
  const std::string unfinished = absl::StrCat(path, kUnfinished);
  const int file = open(unfinished.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, kOwnerOnly);
  if (file < 0) return Failed("create", path);

  absl::Status status =
      produce([&](std::string_view bytes) { return WriteAll(file, bytes, path); });
  if (status.ok() && fsync(file) != 0) status = Failed("write", path);
  close(file);
  if (status.ok() && (rename(unfinished.c_str(), path.c_str()) != 0 || fsync(descriptor_) != 0)) {
    status = Failed("replace", path);
  }
  if (!status.ok()) unlink(unfinished.c_str());
  return status;
}

absl::Status StateDir::Write(std::string_view name, std::string_view content) const {
  return Write(name, [content](Append append) { return append(content); });
}

absl::Status StateDir::Extend(std::string_view name, std::string_view bytes) const {
  const std::string path = PathOf(name);
  const int file = open(path.c_str(), O_WRONLY | O_CLOEXEC);
  if (file < 0) return Failed("open", path);
  const off_t size = lseek(file, 0, SEEK_END);
  absl::Status status = WriteAll(file, bytes, path);
  if (status.ok() && fsync(file) != 0) status = Failed("write", path);
  if (!status.ok() && ftruncate(file, size) != 0) status = Failed("truncate", path);
  close(file);
  return status;
}

void StateDir::ReportDamage(std::string_view name, std::string_view loss) const {
  const std::string path = PathOf(name);
  std::string copy = absl::StrCat(path, ".damaged");
  std::error_code error;
  for (int attempt = 2; fs::exists(copy, error) && !fs::equivalent(path, copy, error); ++attempt) {
    copy = absl::StrCat(path, ".damaged-", attempt);
  }
  // A link needs no room, but not every file system has links.
  if (link(path.c_str(), copy.c_str()) != 0 && errno != EEXIST) fs::copy_file(path, copy, error);
  ++damaged_files_;
  LOG(ERROR) << "A state file is damaged" << Field("lost", loss)
             << Field("set_aside_as", error ? "nothing: " + error.message() : copy);
}

void StateDir::Remove(std::string_view name) const { unlink(PathOf(name).c_str()); }

}  // namespace penstock
