#include <algorithm>
#include <string>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "service/base/clock.h"
#include "service/tools/cli/chart.h"
#include "service/tools/cli/simulation_report.h"
#include "service/tools/cli/terminal.h"

namespace penstock {
namespace {

using enum Table::Align;

std::string Heading(std::string_view title, std::string_view aside = "") {
  return absl::StrCat("\n", Paint(Tone::kStrong, title), Printable(aside), "\n");
}

std::string Note(std::string_view text) { return Paint(Tone::kWarning, Printable(text)) + "\n"; }

std::string Lines(const LineCount& lines) {
  return absl::StrCat(Counted(lines.count, "line"), lines.count == 1 ? " (line " : " (from line ",
                      lines.first_line, ")");
}

std::string RuleName(std::string_view name, bool shadow) {
  return absl::StrCat(name, shadow ? " (shadow)" : "");
}

class TextReport {
 public:
  explicit TextReport(const SimulationReport& report)
      : report_(report), comparison_(*report.comparison) {}

  std::string Render() const {
    std::string text = Traffic() + Section(comparison_.baseline(), report_.baseline_files);
    if (const Simulation* candidate = comparison_.candidate()) {
      absl::StrAppend(&text, Section(*candidate, report_.candidate_files), Difference(*candidate));
    }
    const std::string notes = report_.recording ? InputNotes(*report_.recording) : "";
    return notes.empty() ? text : absl::StrCat(text, "\n", notes);
  }

 private:
  // As short as it can be and still be told from the report's other times.
  std::string When(Micros at) const {
    if (!report_.recording) return FormatSpan(at - ManualClock::kDefaultStart);
    constexpr size_t kDateSize = std::string_view("2027-01-01 ").size();
    const Occurrences& calls = comparison_.baseline().results().calls;
    const std::string text = Timestamp(at);
    const bool one_day = text.starts_with(Timestamp(calls.first_at).substr(0, kDateSize)) &&
                         text.starts_with(Timestamp(calls.last_at).substr(0, kDateSize));
    return one_day ? text.substr(kDateSize) : text;
  }

  std::string Traffic() const {
    const std::string text =
        absl::StrCat(Paint(Tone::kStrong, "Traffic"), ": ", Printable(report_.traffic));
    if (!report_.recording) return text + "\n";
    const RecordingSummary& recording = *report_.recording;
    const Occurrences& calls = comparison_.baseline().results().calls;
    Table table;
    table.Add({"Format", absl::StrCat(NameOf(recording.format),
                                      recording.header_line > 1
                                          ? absl::StrCat(", header on line ", recording.header_line)
                                          : "")});
    table.Add({"Columns", absl::StrJoin(recording.columns, ", ",
                                        [](std::string* out, const ColumnChoice& choice) {
                                          *out += choice.first;
                                          if (choice.first != choice.second) {
                                            absl::StrAppend(out, "=", choice.second);
                                          }
                                        })});
    table.Add(
        {"Time", absl::StrCat(Timestamp(calls.first_at), " to ", When(calls.last_at), " UTC")});
    return absl::StrCat(text, "\n", table.Render());
  }

  std::string Section(const Simulation& simulation, std::string_view files) const {
    const SimulationResults& results = simulation.results();
    std::string text = absl::StrCat(
        Heading("Under", absl::StrCat(" ", files, " (domain ", simulation.domain().name, ")")),
        Totals(results), "\n",
        DrawChart(results.timeline, TerminalWidth(), [this](Micros at) { return When(at); }),
        Rules(results), Callers("Who is refused", results.callers));
    if (simulation.evictions() > 0) {
      absl::StrAppend(
          &text, "\n",
          Note(Counted(simulation.evictions(), "bucket") +
               " did not fit in memory, so refusals may be too few. Raise --max-memory."));
    }
    return text;
  }

  static std::string Totals(const SimulationResults& results) {
    Table table({{}, {.align = kRight}, {.align = kRight}});
    const auto add = [&](const std::string& name, int64_t count, Tone tone, std::string aside) {
      table.Add({name, Grouped(count), Percent(count, results.calls.count), std::move(aside)},
                tone);
    };
    table.Add({"Calls", Grouped(results.calls.count)});
    add("Allowed", results.calls.count - results.refused, Tone::kGood, "");
    if (results.unlimited > 0) add("  under no limit", results.unlimited, Tone::kPlain, "");
    if (results.delayed > 0) {
      add("  after a wait", results.delayed, Tone::kPlain,
          "of up to " + FormatSpan(results.longest_delay));
    }
    if (results.shadow_refused > 0) {
      add("  over a shadow rule", results.shadow_refused, Tone::kWarning, "");
    }
    add("Refused", results.refused, results.refused > 0 ? Tone::kBad : Tone::kPlain, "");
    return table.Render();
  }

  std::string Rules(const SimulationResults& results) const {
    if (results.rules.empty()) return "";
    const bool skips = std::ranges::any_of(results.rules, &RuleTally::skipped);
    Table table({{"Rule"},
                 {"Applied to", kRight},
                 {"Refused", kRight},
                 {"First"},
                 {"Last"},
                 {skips ? "Skipped" : "", kRight}});
    for (const RuleTally& tally : results.rules) {
      const Occurrences& refusals = tally.refusals;
      table.Add({RuleName(tally.rule->name, tally.rule->shadow), Grouped(tally.applied),
                 Grouped(refusals.count), refusals.count > 0 ? When(refusals.first_at) : "",
                 refusals.count > 0 ? When(refusals.last_at) : "",
                 tally.skipped > 0 ? Grouped(tally.skipped) : ""});
    }
    std::string text = Heading("By rule") + table.Render();
    if (skips) {
      text +=
          Paint(
              Tone::kFaint,
              "  A rule skips calls that lack its address, attribute or meter amount (see --map),\n"
              "  or for a concurrency rule their duration (see --hold).") +
          "\n";
    }
    return text;
  }

  std::string Callers(std::string_view title, const CallerTally& tally) const {
    const std::vector<CallerTally::Entry> top = tally.Top(report_.top);
    if (top.empty()) return "";
    const bool plans =
        std::ranges::any_of(top, [](const auto& entry) { return !entry.plan.empty(); });
    Table table({{"Caller"},
                 {plans ? "Plan" : ""},
                 {"Rule"},
                 {"Calls", kRight},
                 {"First"},
                 {"Last"},
                 {report_.recording ? "Line" : "", kRight}});
    for (const auto& [caller, plan, plan_source, rule, shadow, refusals] : top) {
      const bool is_usual = plan.empty() || plan_source == SourceName(Source::kFile) ||
                            plan_source == SourceName(Source::kDefault);
      table.Add({caller, is_usual ? plan : absl::StrCat(plan, " (from the ", plan_source, ")"),
                 RuleName(rule, shadow), Grouped(refusals.count), When(refusals.first_at),
                 When(refusals.last_at),
                 report_.recording ? absl::StrCat(refusals.first_line) : ""});
    }
    std::string aside;
    if (!tally.exact()) {
      aside = " (too many to track: each count is a lower bound)";
    } else if (tally.size() > top.size()) {
      aside = absl::StrCat(" (the top ", top.size(), " of ", Grouped(std::ssize(tally)),
                           "; see --top)");
    }
    std::string text = Heading(title, aside) + table.Render();
    if (std::ranges::any_of(top,
                            [](const auto& entry) { return entry.caller.starts_with("key "); })) {
      text += Paint(Tone::kFaint, "  These are fingerprints; --show-keys prints the keys.") + "\n";
    }
    return text;
  }

  std::string Difference(const Simulation& candidate) const {
    const SimulationResults& before = comparison_.baseline().results();
    const SimulationResults& after = candidate.results();
    Table table({{}, {.align = kRight}});
    table.Add({"Allowed before", Grouped(before.calls.count - before.refused)});
    table.Add({"Allowed after", Grouped(after.calls.count - after.refused)});
    if (report_.paired) {
      table.Add({"Newly refused", Grouped(comparison_.newly_refused().total())}, Tone::kBad);
      table.Add({"Newly allowed", Grouped(comparison_.newly_allowed().total())}, Tone::kGood);
    }
    return absl::StrCat(Heading("What changes", " with " + report_.candidate_files), table.Render(),
                        Callers("Who is newly refused", comparison_.newly_refused()),
                        Callers("Who is newly allowed", comparison_.newly_allowed()));
  }

  static std::string InputNotes(const RecordingSummary& recording) {
    std::string text;
    if (recording.unreadable.count > 0) {
      text +=
          Note(absl::StrCat("Left out: ", Lines(recording.unreadable), " that could not be read."));
    }
    if (recording.late.count > 0) {
      text += Note(absl::StrCat("Played late: ", Lines(recording.late),
                                " too far out of order. Sort the input, or raise --reorder."));
    }
    if (recording.odd_addresses.count > 0) {
      text += Note(absl::StrCat("Counted as text: ", Lines(recording.odd_addresses),
                                " whose ip is not an address."));
    }
    return text;
  }

  const SimulationReport& report_;
  const Comparison& comparison_;
};

}  // namespace

void PrintReportAsText(const SimulationReport& report) { Print(TextReport(report).Render()); }

}  // namespace penstock
