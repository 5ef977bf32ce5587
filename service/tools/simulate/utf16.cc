#include "service/tools/simulate/utf16.h"

#include <cstdint>
#include <cwchar>
#include <locale>
#include <string>

namespace penstock {
namespace {

constexpr size_t kChunkBytes = 16 << 10;

class Utf8Source final : public ByteSource {
 public:
  explicit Utf8Source(ByteSource& source) : source_(source) {}

  absl::StatusOr<size_t> Read(std::span<char> buffer) override {
    while (ready_.empty()) {
      if (encoding_ == Encoding::kUtf8) return source_.Read(buffer);
      const size_t held = unread_.size();
      unread_.resize(held + kChunkBytes);
      const absl::StatusOr<size_t> size = source_.Read(std::span(unread_).subspan(held));
      unread_.resize(held + size.value_or(0));
      if (!size.ok() || unread_.empty()) return size;
      if (encoding_ == Encoding::kUnknown && (unread_.size() >= 2 || *size == 0)) Recognise();
      if (encoding_ == Encoding::kUtf8) {
        ready_.swap(unread_);
      } else if (encoding_ != Encoding::kUnknown && (*size == 0 || !Convert())) {
        return absl::InvalidArgumentError("it begins like UTF-16, but is not\nSave it as UTF-8.");
      }
    }
    const size_t size = ready_.copy(buffer.data(), buffer.size());
    ready_.erase(0, size);
    return size;
  }

 private:
  enum class Encoding : uint8_t { kUnknown, kUtf8, kLittleEndian, kBigEndian };

  void Recognise() {
    encoding_ = Encoding::kUtf8;
    if (unread_.starts_with("\xFF\xFE")) encoding_ = Encoding::kLittleEndian;
    if (unread_.starts_with("\xFE\xFF")) encoding_ = Encoding::kBigEndian;
  }

  // Moves the whole characters of `unread_` to `ready_`.
  bool Convert() {
    const size_t high = encoding_ == Encoding::kLittleEndian ? 1 : 0;
    std::u16string units;
    for (size_t at = 0; at + 1 < unread_.size(); at += 2) {
      units.push_back(static_cast<char16_t>((static_cast<uint8_t>(unread_[at + high]) << 8) |
                                            static_cast<uint8_t>(unread_[at + 1 - high])));
    }
    using Converter = std::codecvt<char16_t, char8_t, std::mbstate_t>;
    std::u8string text(3 * units.size(), 0);
    std::mbstate_t state{};
    const char16_t* read_to = nullptr;
    char8_t* written_to = nullptr;
    const auto result = std::use_facet<Converter>(std::locale::classic())
                            .out(state, units.data(), units.data() + units.size(), read_to,
                                 text.data(), text.data() + text.size(), written_to);
    ready_.assign(text.data(), written_to);
    unread_.erase(0, 2 * static_cast<size_t>(read_to - units.data()));
    return result != Converter::error;
  }

  ByteSource& source_;
  Encoding encoding_ = Encoding::kUnknown;
  std::string unread_;
  std::string ready_;
};

}  // namespace

std::unique_ptr<ByteSource> AsUtf8(ByteSource& source) {
  return std::make_unique<Utf8Source>(source);
}

}  // namespace penstock
