#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "service/base/digest.h"
#include "service/config/yaml/descriptor_syntax.h"
#include "service/config/yaml/file_reader.h"
#include "service/rules/match/descriptor_model.h"
#include "service/rules/match/descriptor_tree.h"

namespace penstock {

// Compiles the descriptor files of one domain.
class DescriptorLoader {
 public:
  DescriptorLoader(std::string_view domain, bool calendar_months, bool digest_values);

  // Errors go to the reader, after which the loader is of no use.
  void Add(FileReader& reader, const WrittenFile& file);

  std::unique_ptr<const DescriptorTree> Finish() &&;

 private:
  void AddDescriptor(FileReader& reader, const YamlNode& yaml, uint32_t parent);
  uint32_t AddNode(FileReader& reader, const YamlNode& yaml, const WrittenDescriptor& written,
                   uint32_t parent);
  DescriptorRule MakeRule(FileReader& reader, const WrittenRateLimit& written);
  // Returns the digest that `value` is written as, if it is written as one.
  std::optional<Digest> WrittenDigest(std::string_view value) const;

  bool calendar_months_;
  bool digest_values_;
  bool count_refused_ = true;
  std::unique_ptr<DescriptorModel> model_ = std::make_unique<DescriptorModel>();
  // From the top of the file to the descriptor being added.
  std::vector<const WrittenDescriptor*> path_;
  size_t path_bytes_ = 0;
};

}  // namespace penstock
