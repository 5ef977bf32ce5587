#include "service/state/saved_rules.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <filesystem>
#include <fstream>

#include "google/protobuf/struct.pb.h"
#include "google/protobuf/util/message_differencer.h"
#include "service/base/clock.h"
#include "service/base/files.h"
#include "service/config/yaml/rule_file.h"
#include "service/rules/limit_syntax.h"
#include "service/state/text_file.h"

namespace penstock {
namespace {

using testing::HasSubstr;
using testing::Not;

// Every raw key has "secret" in it.
constexpr std::string_view kPolicy = R"(
# Ask about secret-in-comment.
domain: api
plans: {free: 5/hour, pro: [10/second, 99/hour], key: 7/hour}
default_plan: free
<<:
  keys:
    <<: [{secret-merged: pro}, {secret-merged: free}]
    &secret-anchor secret-plain: pro
    "secret: 'quoted' caf\u00e9": {plan: key, label: "Acme: \"A\"\n", workspace: "007"}
    secret-null:
    Token secret-null: pro
    secret-own: {limit: 3/minute, burst: 6}
    sha256:2bb80d537b1da3e38bd30361aa855686bde0eacd7162fef6a25fe97bf527a25b: pro
rules:
  - {name: plan, per: [workspace], limit: plan}
  - &base {name: one, per: key, when: {key: *secret-anchor}, limit: 1/minute}
  - {<<: *base, name: two, when: &both {key: [secret-a, secret-b]}}
  - {<<: *base, name: three, when: {endpoint: "/a/{id}"}, unless: {<<: *both}}
  - {name: four, per: [], when: {query: {key: "", debug: "*"}}, limit: 2/hour}
)";

constexpr std::string_view kDescriptors = R"(
domain: edge
descriptors:
  - &base
    key: api_key
    value: secret-exact  # secret-in-comment
    rate_limit: {unit: hour, requests_per_unit: 1}
    metadata: {value: 7, text: "7", none: ~, flag: yes, list: [1.5, "no"], empty: }
    descriptors:
      - {key: path, value: /secret/deep, rate_limit: {unit: day, requests_per_unit: 2}}
  - {<<: *base, value: "trial-*", share_threshold: true, rate_limit: {requests_per_unit: 3}}
  - {<<: *base, value: "", rate_limit: {requests_per_unit: 4}}
  - {<<: *base, value: 007, rate_limit: {requests_per_unit: 5}}
  - {<<: *base, key: generic_key, value: slow}
  - {<<: *base, key: generic_key, value: "sha256:2bb80d537b1da3e38bd30361aa855686"}
---
secret-second-document: 1
)";

// Returns all that a policy makes of a call with `key`.
std::string Judgement(const RuleSet& rules, std::string_view key, std::string_view endpoint) {
  Call call = {.key = key};
  EXPECT_TRUE(SetEndpoint(endpoint, call));
  PolicyMatch match;
  rules.Find("api")->policy->Match(call, Policy::Select::kMatching, nullptr, ManualClock(), match);
  std::string text(match.caller.label);
  for (const AppliedLimit& applied : match.limits) {
    text += applied.rule->name + DescribeLimit(*applied.limit) + applied.bucket.Hex();
  }
  return text;
}

class SavedRulesTest : public testing::Test {
 protected:
  SavedRulesTest() {
    std::filesystem::remove_all(path_);
    directory_ = StateDir::Open(path_).value();
    EXPECT_EQ(SaveRules(*directory_, paths_, files_), absl::OkStatus());
  }

  auto Load() { return LoadSavedRules(*directory_, paths_, {}); }

  const std::string path_ = testing::TempDir() + "/state";
  const std::string file_ = path_ + "/last-good-rules";
  std::vector<std::string> paths_ = {"rules", "/etc/more"};
  std::vector<RuleFile> files_ = {{"rules/a\nb.yaml", std::string(kPolicy)},
                                  {"/etc/more", std::string(kDescriptors)}};
  std::unique_ptr<StateDir> directory_;
};

TEST_F(SavedRulesTest, HoldsNoRawKey) { EXPECT_THAT(*ReadFile(file_), Not(HasSubstr("secret"))); }

TEST_F(SavedRulesTest, APolicyGivesTheSameLimitsAndBuckets) {
  const auto original = CompileRules(files_).value();
  const auto copy = Load().value();
  for (const char* key : {"secret-merged", "secret-plain", "secret: 'quoted' caf\u00e9",
                          "secret-null", "secret-own", "secret", "secret-a", "stranger"}) {
    for (const char* endpoint : {"/", "/a/1", "/?key=&debug=1"}) {
      EXPECT_EQ(Judgement(*copy, key, endpoint), Judgement(*original, key, endpoint)) << key;
    }
  }
  EXPECT_THAT(Judgement(*copy, "secret-plain", "/"), HasSubstr("one1/minute"));
}

TEST_F(SavedRulesTest, ADescriptorFileGivesTheSameLimitsAndBuckets) {
  const auto original = CompileRules(files_).value();
  const auto copy = Load().value();
  const std::string digest = "sha256:" + Digest::Of("secret-exact").Hex();
  for (const std::vector<Attribute>& entries : std::vector<std::vector<Attribute>>{
           {{"api_key", "secret-exact"}},
           {{"api_key", "secret-exact"}, {"path", "/secret/deep"}},
           {{"api_key", digest}},
           {{"api_key", "trial-1"}},
           {{"api_key", "007"}},
           {{"api_key", "7"}},
           {{"generic_key", "slow"}},
           {{"generic_key", "sha256:2bb80d537b1da3e38bd30361aa855686"}}}) {
    SCOPED_TRACE(entries.back().value);
    const DescriptorMatch expected = original->Find("edge")->descriptors->Match(entries);
    const DescriptorMatch got = copy->Find("edge")->descriptors->Match(entries);
    ASSERT_NE(got.rule, nullptr);
    EXPECT_EQ(got.bucket, expected.bucket);
    EXPECT_EQ(got.rule->limit, expected.rule->limit);
    if (expected.rule->metadata == nullptr) continue;
    EXPECT_TRUE(google::protobuf::util::MessageDifferencer::Equals(*got.rule->metadata,
                                                                   *expected.rule->metadata));
  }
  const std::vector<Attribute> slow = {{"generic_key", "slow"}};
  EXPECT_EQ(copy->Find("edge")->descriptors->Match(slow).rule->name, "generic_key_slow");
}

TEST_F(SavedRulesTest, ServesOnlyThePathsThatItWasMadeFrom) {
  paths_ = {"/etc/more/", std::filesystem::current_path() / "./rules"};
  EXPECT_TRUE(Load().ok());
  paths_.pop_back();
  EXPECT_THAT(Load().status().message(), HasSubstr("other --config paths"));
}

TEST_F(SavedRulesTest, FollowsTheFilesAndOutlastsAFailedWrite) {
  files_.pop_back();
  std::filesystem::create_symlink("/dev/full", file_ + ".unfinished");
  EXPECT_FALSE(SaveRules(*directory_, paths_, files_).ok());
  EXPECT_EQ(Load().value()->domains().size(), 2);
  EXPECT_TRUE(SaveRules(*directory_, paths_, files_).ok());
  EXPECT_EQ(Load().value()->domains().size(), 1);
}

TEST_F(SavedRulesTest, ACopyThatIsDamagedOrOfALaterVersionIsNotUsed) {
  std::string text = *ReadFile(file_);
  std::ofstream(file_) << FrameTextFile("last-good-rules",
                                        {2, ParseTextFile("last-good-rules", text)->body});
  EXPECT_THAT(Load().status().message(), HasSubstr("another version"));
  text[text.find("5/hour")] = '4';
  std::ofstream(file_) << text;
  EXPECT_TRUE(absl::IsDataLoss(Load().status()));
  EXPECT_TRUE(SaveRules(*directory_, paths_, files_).ok());
  EXPECT_TRUE(Load().ok());
}

}  // namespace
}  // namespace penstock
