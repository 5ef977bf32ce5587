#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "service/base/digest.h"
#include "service/rules/compile/load_options.h"
#include "service/rules/match/descriptor_model.h"
#include "service/rules/match/descriptor_tree.h"
#include "service/rules/spec/descriptor_spec.h"
#include "service/rules/spec/diagnostics.h"

namespace penstock {

// Compiles the descriptors of one domain, which may come in several specs.
class DescriptorCompiler {
 public:
  // `diagnostics` must outlive the compiler, which is of no use after an error.
  DescriptorCompiler(std::string_view domain, const LoadOptions& options, Diagnostics& diagnostics);

  void Add(const DescriptorDomainSpec& spec);

  std::unique_ptr<const DescriptorTree> Finish() &&;

 private:
  void AddDescriptor(const DescriptorSpec& spec, uint32_t parent);
  uint32_t AddNode(const DescriptorSpec& spec, uint32_t parent);
  DescriptorRule MakeRule(const RateLimitSpec& spec);
  // Returns the digest that `value` is written as, if it is written as one.
  std::optional<Digest> WrittenDigest(std::string_view value) const;

  const LoadOptions options_;
  Diagnostics& diagnostics_;
  bool count_refused_ = true;
  std::unique_ptr<DescriptorModel> model_ = std::make_unique<DescriptorModel>();
  // From the top of the tree to the descriptor being added.
  std::vector<const DescriptorSpec*> path_;
  size_t path_bytes_ = 0;
};

}  // namespace penstock
