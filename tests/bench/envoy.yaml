# An Envoy that is its own upstream, to measure what asking Penstock adds to a request.
# servers.py fills in each $name.
static_resources:
  listeners:
    - address: {socket_address: {address: 127.0.0.1, port_value: $front}}
      filter_chains:
        - filters:
            - name: http
              typed_config:
                "@type": &http type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
                stat_prefix: front
                route_config:
                  virtual_hosts:
                    - name: all
                      domains: ["*"]
                      routes: [{match: {prefix: /}, route: {cluster: upstream}}]
                      rate_limits:
                        - actions:
                            - request_headers: {header_name: authorization, descriptor_key: key}
                            - request_headers:
                                {header_name: x-forwarded-for, descriptor_key: remote_address}
                http_filters:
                  - name: limit
                    disabled: $bypass
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.ratelimit.v3.RateLimit
                      domain: $domain
                      timeout: 30s
                      failure_mode_deny: true
                      rate_limit_service:
                        transport_api_version: V3
                        grpc_service: {envoy_grpc: {cluster_name: penstock}}
                  - &router
                    name: router
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.router.v3.Router
    - address: {socket_address: {address: 127.0.0.1, port_value: $upstream}}
      filter_chains:
        - filters:
            - name: http
              typed_config:
                "@type": *http
                stat_prefix: upstream
                route_config:
                  virtual_hosts:
                    - name: all
                      domains: ["*"]
                      routes:
                        - match: {prefix: /}
                          direct_response: {status: 200, body: {inline_string: ok}}
                http_filters: [*router]
  clusters:
    - name: upstream
      load_assignment:
        cluster_name: upstream
        endpoints:
          - lb_endpoints:
              - endpoint: {address: {socket_address: {address: 127.0.0.1, port_value: $upstream}}}
    - name: penstock
      typed_extension_protocol_options:
        envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
          "@type": type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
          explicit_http_config: {http2_protocol_options: {}}
      load_assignment:
        cluster_name: penstock
        endpoints:
          - lb_endpoints:
              - endpoint: {address: {socket_address: {address: 127.0.0.1, port_value: $penstock}}}
