# Traefik on port 8000, in front of an API on port 3000, asking Penstock about each request.
#
#   traefik --entrypoints.web.address=127.0.0.1:8000 --providers.file.filename=examples/traefik.yaml

http:
  routers:
    api:
      rule: PathPrefix(`/`)
      # Whatever authenticates the caller and sets the trusted headers goes between these two.
      middlewares: [remove-trusted, penstock]
      service: api

  middlewares:
    # A client must not set the headers that the policy names under `trust`.
    remove-trusted:
      headers:
        customRequestHeaders: {X-Plan: "", X-Workspace: "", X-Billing-Anchor: ""}
    penstock:
      forwardAuth:
        # "api" is the policy's domain.
        address: http://127.0.0.1:8080/auth/api
        # Traefik itself then says whose request it is, whatever X-Forwarded headers it came with.
        trustForwardHeader: false
        # The policy's key_header and trusted headers. No other header reaches Penstock.
        authRequestHeaders: [Authorization, X-Plan, X-Workspace, X-Billing-Anchor]
        # Traefik gives the headers of a 200 to the API, which can copy them to its response.
        authResponseHeadersRegex: (?i)^(x-|anthropic-)?ratelimit
        maxResponseBodySize: 65536

  services:
    api:
      loadBalancer:
        servers:
          - url: http://127.0.0.1:3000
