// The test behind fuzz_test: runs the fuzz target on each file that $CORPUS names.

#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <fstream>
#include <iostream>
#include <iterator>
#include <string>
#include <vector>

#include "absl/strings/str_split.h"
#include "gtest/gtest.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size);

namespace {

TEST(Corpus, Replays) {
  const char* corpus = std::getenv("CORPUS");
  ASSERT_NE(corpus, nullptr);
  const std::vector<std::string> paths = absl::StrSplit(corpus, ' ');
  for (const std::string& path : paths) {
    std::cerr << "Replaying " << path << '\n';
    std::ifstream file(path, std::ios::binary);
    ASSERT_TRUE(file.is_open()) << path;
    std::vector<uint8_t> input(std::istreambuf_iterator<char>(file), {});
    input.shrink_to_fit();  // So that ASan sees a read past the end.
    LLVMFuzzerTestOneInput(input.data(), input.size());
  }
}

}  // namespace
