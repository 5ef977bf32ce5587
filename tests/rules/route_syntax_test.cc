#include "gmock/gmock.h"
#include "service/rules/match/endpoints.h"
#include "service/rules/spelling.h"

namespace penstock {
namespace {

using ::testing::HasSubstr;
using Pair = std::pair<std::string_view, std::string_view>;

// The canonical form, or the error.
std::string Read(std::string_view text) {
  const auto endpoint = EndpointTemplate::Parse(text, false);
  return endpoint.ok() ? endpoint->Canonical() : std::string(endpoint.status().message());
}

TEST(RouteSyntax, ReadsTheUsualFrameworks) {
  for (const char* text :
       {"/u/{id}", "/u/:id", "/u/:user-id", "/u/<id>", "/u/<str:id>", "/u/<string:id>/", "/u/[id]",
        "/u/${id}", "/u/{book.name=*}", "/u/{id:[^/]+}", "/u/{id}/{$}"}) {
    EXPECT_EQ(Read(text), " /u/*") << text;
  }
  for (const char* text :
       {"/f/*", "/f/**", "/f/*/", "/f/{p:path}", "/f/{p...}", "/f/{*p}", "/f/{**p}", "/f/{p=**}",
        "/f/{p:.*}", "/f/:p*", "/f/[[...p]]", "/f/<p..>"}) {
    EXPECT_EQ(Read(text), " /f/**") << text;
  }
  for (const char* text : {"/f/<path:p>", "/f/{p:.+}", "/f/:p+", "/f/[...p]"}) {
    EXPECT_EQ(Read(text), " /f/*/**") << text;
  }
  for (const auto& [text, canonical] :
       std::initializer_list<Pair>{{"/f/:name.json", " /f/*.json"},
                                   {"/f/report.:format", " /f/report.*"},
                                   {"/f/<name>.<ext>", " /f/*.*"},
                                   {"/f/*.json", " /f/*.json"},
                                   {"/v1/{name}:cancel", " /v1/*:cancel"},
                                   {"/v1/models:list", " /v1/models:list"},
                                   {"/Users({id})/$count", " /Users(*)/$count"},
                                   {"/c++/~me", " /c++/~me"},
                                   {"/m:gen*/x", " /m:gen*/x"},
                                   {"/a/b*", " /a/b*/**"},
                                   {"/{$}", " /"},
                                   {"POST", "POST //**"}}) {
    EXPECT_EQ(Read(text), canonical) << text;
  }
}

TEST(RouteSyntax, RefusesWhatItWouldMatchDifferentlyWithASpellingThatWorks) {
  for (const auto& [text, spelling] :
       std::initializer_list<Pair>{{"/users/<int:id>", "/users/{name}"},
                                   {"GET /users/{id:int}/x", "/users/{name}/x"},
                                   {"/users/{id:[0-9]{1,3}}", "/users/{name}"},
                                   {"/users/:id(\\d+)", "/users/{name}"},
                                   {"/users/\\d+", "/users/{name}"},
                                   {"/users/[0-9]+", "/users/{name}"},
                                   {"/users/[^/]+/x", "/users/{name}/x"},
                                   {"^/users/(?P<id>\\w+)/?$", "/users/{name}"},
                                   {"GET ^/login$", "/login"},
                                   {"/login$", "/login"},
                                   {"~ ^/a\\.json", "/a.json"},
                                   {"/api/.*", "/api/*"},
                                   {"/api.*", "/api*"},
                                   {"/api/(.+)", "/api/*"},
                                   {"/(login|signup)", "/{name}"},
                                   {"/f/*path", "/f/*"},
                                   {"/f/<path:p>/edit", "/f/*"},
                                   {"/u/{id?}", "/u/*"},
                                   {"/u/:id?", "/u/*"},
                                   {"/u/:id(.:format)", "/u/:id"},
                                   {"/u(/:id)", "/u/*"},
                                   {"/v1/{name=shelves/*}", "/v1/*"}}) {
    EXPECT_THAT(Read(text), HasSubstr("write " + Quoted(spelling))) << text;
    EXPECT_TRUE(EndpointTemplate::Parse(spelling, false).ok()) << spelling;
  }
}

}  // namespace
}  // namespace penstock
