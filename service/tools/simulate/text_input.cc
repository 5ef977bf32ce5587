#include "service/tools/simulate/text_input.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#include <algorithm>
#include <cerrno>
#include <cstring>

#include "service/tools/simulate/utf16.h"

namespace penstock {
namespace {

// zlib passes through what is not compressed.
class FileSource final : public ByteSource {
 public:
  FileSource(gzFile file, int64_t size) : file_(file, gzclose), size_(size) {}

  absl::StatusOr<size_t> Read(std::span<char> buffer) override {
    const int size = gzread(file_.get(), buffer.data(), static_cast<unsigned>(buffer.size()));
    // A file that is cut short gives its last bytes and the error together.
    int error = Z_OK;
    gzerror(file_.get(), &error);
    if (error == Z_OK && size >= 0) return static_cast<size_t>(size);
    if (error == Z_ERRNO) return absl::ErrnoToStatus(errno, "cannot read it");
    return absl::DataLossError("the compressed data is damaged or cut short");
  }

  std::optional<double> FractionRead() const override {
    if (size_ <= 0) return std::nullopt;
    return static_cast<double>(gzoffset(file_.get())) / static_cast<double>(size_);
  }

 private:
  std::unique_ptr<gzFile_s, decltype(&gzclose)> file_;
  int64_t size_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<ByteSource>> OpenFile(const std::string& path) {
  const int fd = path == "-" ? dup(STDIN_FILENO) : open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (fd < 0) return absl::ErrnoToStatus(errno, "cannot open it");
  struct stat info{};
  const bool sized = fstat(fd, &info) == 0 && S_ISREG(info.st_mode);
  gzFile file = gzdopen(fd, "rb");
  if (file == nullptr) {
    close(fd);
    return absl::ResourceExhaustedError("out of memory");
  }
  return std::make_unique<FileSource>(file, sized ? info.st_size : 0);
}

size_t LineSize(std::string_view text) {
  const std::string_view line = text.substr(0, text.find('\n'));
  return std::min(line.find('\r'), line.size());
}

TextInput::TextInput(ByteSource& source) : source_(AsUtf8(source)), buffer_(4 * kMaxRecordBytes) {
  constexpr std::string_view kByteOrderMark = "\uFEFF";
  if (Peek().starts_with(kByteOrderMark)) begin_ = kByteOrderMark.size();
}

std::string_view TextInput::Peek() {
  // The longest record and a CRLF.
  if (end_ - begin_ < kMaxRecordBytes + 2 && !exhausted_) Fill();
  return {buffer_.data() + begin_, std::min(end_ - begin_, kMaxRecordBytes + 1)};
}

void TextInput::SkipLine(size_t size, int64_t line_ends) {
  begin_ += size;
  line_ += line_ends + 1;
  while (true) {
    const std::string_view rest(buffer_.data() + begin_, end_ - begin_);
    const bool at_end = rest.starts_with('\n') || rest.starts_with('\r');
    const size_t line_size = at_end ? 0 : LineSize(rest);
    begin_ += line_size;
    const std::string_view end = rest.substr(line_size, 2);
    if (end.size() == 2 || exhausted_) {
      begin_ += end == "\r\n" ? 2 : std::min<size_t>(end.size(), 1);
      return;
    }
    Fill();
  }
}

void TextInput::Fill() {
  std::memmove(buffer_.data(), buffer_.data() + begin_, end_ - begin_);
  end_ -= begin_;
  begin_ = 0;
  while (end_ < buffer_.size() && !exhausted_) {
    const absl::StatusOr<size_t> size = source_->Read(std::span(buffer_).subspan(end_));
    status_ = size.status();
    exhausted_ = size.value_or(0) == 0;
    end_ = size.ok() ? end_ + *size : 0;
  }
}

}  // namespace penstock
