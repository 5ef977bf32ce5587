#include "service/dashboard/site.h"

#include <array>

#include "absl/strings/match.h"
#include "service/dashboard/files.h"
#include "service/rules/address.h"

namespace penstock {
namespace {

constexpr std::array<HttpHeader, 5> kHeaders = {{
    {.name = "Content-Security-Policy",
     .value = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
              "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"},
    {.name = "Cross-Origin-Resource-Policy", .value = "same-origin"},
    {.name = "X-Content-Type-Options", .value = "nosniff"},
    {.name = "Referrer-Policy", .value = "no-referrer"},
    {.name = "Cache-Control", .value = "no-store"},
}};

constexpr std::string_view kCss = "text/css; charset=utf-8";
constexpr std::string_view kScript = "text/javascript; charset=utf-8";

struct File {
  std::string_view path;
  std::string_view type;
  std::string_view body;
};

constexpr std::array<File, 8> kFiles = {{
    {.path = "/", .type = "text/html; charset=utf-8", .body = embedded::kIndexHtml},
    {.path = "/icon.svg", .type = "image/svg+xml", .body = embedded::kIconSvg},
    {.path = "/page.css", .type = kCss, .body = embedded::kPageCss},
    {.path = "/page.js", .type = kScript, .body = embedded::kPageJs},
    {.path = "/chart.js", .type = kScript, .body = embedded::kChartJs},
    {.path = "/uplot.css", .type = kCss, .body = embedded::kUPlotMinCss},
    {.path = "/uplot.js", .type = kScript, .body = embedded::kUPlotIifeMinJs},
    {.path = "/uplot-licence", .type = "text/plain; charset=utf-8", .body = embedded::kLICENSE},
}};

}  // namespace

HttpResponse SiteResponse(int status, std::string_view content_type, std::string_view body) {
  return {.status = status, .content_type = content_type, .headers = kHeaders, .body = body};
}

std::optional<HttpResponse> SiteFile(std::string_view path) {
  for (const File& file : kFiles) {
    if (file.path == path) return SiteResponse(200, file.type, file.body);
  }
  return std::nullopt;
}

bool IsLoopback(std::string_view authority) {
  if (const std::optional<Address> address = Address::Parse(authority)) {
    return Network::Parse("127.0.0.0/8").value().Contains(*address) || address->bits == 1;
  }
  return absl::EqualsIgnoreCase(authority.substr(0, authority.find(':')), "localhost");
}

}  // namespace penstock
