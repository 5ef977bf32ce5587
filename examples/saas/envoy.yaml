# Envoy on :10000, in front of an API on :9000. It verifies each request's token, and Penstock on
# :8081 limits the request under policy.yaml by the token's claims. In this directory:
#
#   TOKEN=$(python3 make_token.py sub=ada plan=pro workspace=acme)
#   envoy -c envoy.yaml
#   curl -i -H "Authorization: Bearer $TOKEN" localhost:10000/v1/links
static_resources:
  listeners:
    - name: api
      address:
        socket_address: {address: 127.0.0.1, port_value: 10000}
      filter_chains:
        - filters:
            - name: envoy.filters.network.http_connection_manager
              typed_config:
                "@type": type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
                stat_prefix: api
                # The address is the peer's, whatever X-Forwarded-For says. Behind a load
                # balancer, set xff_num_trusted_hops too.
                use_remote_address: true
                http_filters:
                  - name: envoy.filters.http.header_mutation
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.header_mutation.v3.HeaderMutation
                      mutations:
                        request_mutations:
                          # A client must not be able to supply a claim that its token lacks.
                          - remove: x-user
                          - remove: x-plan
                          - remove: x-workspace
                          - remove: x-billing-anchor
                          # Names this request's concurrency slot.
                          - append:
                              header: {key: x-penstock-lease, value: "%UNIQUE_ID%"}
                              append_action: OVERWRITE_IF_EXISTS_OR_ADD
                  - name: envoy.filters.http.jwt_authn
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.jwt_authn.v3.JwtAuthentication
                      providers:
                        accounts:
                          issuer: https://auth.example.com
                          audiences: [api]
                          # In production, use remote_jwks with your identity provider's address.
                          local_jwks: {filename: jwks.json}
                          claim_to_headers:
                            - {claim_name: sub, header_name: x-user}
                            - {claim_name: plan, header_name: x-plan}
                            - {claim_name: workspace, header_name: x-workspace}
                            - {claim_name: billing_anchor, header_name: x-billing-anchor}
                      rules:
                        - match: {path: /healthz}
                        - match: {prefix: /}
                          requires: {provider_name: accounts}
                  - name: envoy.filters.http.ratelimit
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.ratelimit.v3.RateLimit
                      domain: api
                      # A request whose check takes longer is admitted. Held replies of a
                      # leaky bucket must fit in it too.
                      timeout: 0.02s
                      rate_limit_service:
                        transport_api_version: V3
                        grpc_service:
                          envoy_grpc: {cluster_name: penstock}
                  - name: envoy.filters.http.router
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.router.v3.Router
                route_config:
                  virtual_hosts:
                    - name: api
                      domains: ["*"]
                      routes:
                        - match: {prefix: /}
                          # No `lease` in the policy may be shorter than this timeout.
                          route: {cluster: upstream, timeout: 900s}
                      typed_per_filter_config:
                        envoy.filters.http.ratelimit:
                          "@type": type.googleapis.com/envoy.extensions.filters.http.ratelimit.v3.RateLimitPerRoute
                          rate_limits:
                            # Without skip_if_absent, a token that lacks a claim would not be checked.
                            - actions:
                                # The key is the token's subject. The token itself changes at each sign-in.
                                - request_headers: {header_name: x-user, descriptor_key: key, skip_if_absent: true}
                                - request_headers: {header_name: x-plan, descriptor_key: plan, skip_if_absent: true}
                                - request_headers: {header_name: x-workspace, descriptor_key: workspace, skip_if_absent: true}
                                - request_headers: {header_name: x-billing-anchor, descriptor_key: billing_anchor, skip_if_absent: true}
                                - remote_address: {}
                                - request_headers: {header_name: ":method", descriptor_key: method}
                                - request_headers: {header_name: ":path", descriptor_key: path, skip_if_absent: true}
                                - request_headers: {header_name: x-penstock-lease, descriptor_key: lease_id}
                            # Gives the slot back when the response ends.
                            - apply_on_stream_done: true
                              actions:
                                - request_headers: {header_name: x-user, descriptor_key: key, skip_if_absent: true}
                                - request_headers: {header_name: x-workspace, descriptor_key: workspace, skip_if_absent: true}
                                - remote_address: {}
                                - request_headers: {header_name: ":method", descriptor_key: method}
                                - request_headers: {header_name: ":path", descriptor_key: path, skip_if_absent: true}
                                - request_headers: {header_name: x-penstock-lease, descriptor_key: release}
  clusters:
    - name: penstock
      typed_extension_protocol_options:
        envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
          "@type": type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
          explicit_http_config:
            http2_protocol_options: {}
      # Past these, Envoy fails the check and so admits the request. The default is 1,024.
      circuit_breakers:
        thresholds:
          - {max_requests: 100000, max_pending_requests: 100000}
      load_assignment:
        cluster_name: penstock
        endpoints:
          - lb_endpoints:
              - endpoint:
                  address:
                    socket_address: {address: 127.0.0.1, port_value: 8081}
    - name: upstream
      load_assignment:
        cluster_name: upstream
        endpoints:
          - lb_endpoints:
              - endpoint:
                  address:
                    socket_address: {address: 127.0.0.1, port_value: 9000}
