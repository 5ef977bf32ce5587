# Envoy on :10000, in front of an app on :9000, limited by Penstock on :8081. See README.md.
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
                  # Names this request's lease. A client can choose its own x-request-id.
                  - name: envoy.filters.http.header_mutation
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.header_mutation.v3.HeaderMutation
                      mutations:
                        request_mutations:
                          - append:
                              header: {key: x-penstock-lease, value: "%UNIQUE_ID%"}
                              append_action: OVERWRITE_IF_EXISTS_OR_ADD
                  # Takes the account from the body that the app will read, whatever type it declares.
                  - name: envoy.filters.http.json_to_metadata
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.json_to_metadata.v3.JsonToMetadata
                      request_rules:
                        allow_empty_content_type: true
                        allow_content_types_regex: {regex: ".*"}
                        rules:
                          - selectors: [{key: account}]
                            on_present: {metadata_namespace: login, key: typed, type: STRING}
                  - name: envoy.filters.http.lua
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.lua.v3.Lua
                      default_source_code:
                        inline_string: |
                          -- Every spelling that the app takes for one account must give one name.
                          function envoy_on_request(request)
                            local metadata = request:streamInfo():dynamicMetadata()
                            local account = ((metadata:get("login") or {}).typed or ""):gsub("%s", ""):lower()
                            if account == "" then
                              request:respond({[":status"] = "400"}, "Send JSON that names an account\n")
                            end
                            metadata:set("login", "account", account)
                          end

                          function envoy_on_response(response)
                            local status = response:headers():get(":status")
                            response:streamInfo():dynamicMetadata():set("login", "status", status)
                          end
                  - name: envoy.filters.http.ratelimit
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.ratelimit.v3.RateLimit
                      domain: login
                      # A request that cannot be checked gets a 500.
                      timeout: 1s
                      failure_mode_deny: true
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
                        # Every request here is taken for a login. Give the rest of the app
                        # routes that disable these filters.
                        - match: {prefix: /}
                          route: {cluster: upstream, timeout: 15s}
                      typed_per_filter_config:
                        envoy.filters.http.ratelimit:
                          "@type": type.googleapis.com/envoy.extensions.filters.http.ratelimit.v3.RateLimitPerRoute
                          rate_limits:
                            # Counts the attempt as a failure until its status is known.
                            - actions:
                                - remote_address: {}
                                - request_headers: {header_name: ":method", descriptor_key: method}
                                - request_headers: {header_name: ":path", descriptor_key: path, skip_if_absent: true}
                                - metadata:
                                    descriptor_key: account
                                    metadata_key: {key: login, path: [{key: account}]}
                                - request_headers: {header_name: x-penstock-lease, descriptor_key: lease_id}
                            # A client that hangs up has no status, and its attempt stays counted.
                            - apply_on_stream_done: true
                              actions:
                                - remote_address: {}
                                - request_headers: {header_name: ":method", descriptor_key: method}
                                - request_headers: {header_name: ":path", descriptor_key: path, skip_if_absent: true}
                                - metadata:
                                    descriptor_key: account
                                    metadata_key: {key: login, path: [{key: account}]}
                                - request_headers: {header_name: x-penstock-lease, descriptor_key: release}
                                - metadata:
                                    descriptor_key: status
                                    metadata_key: {key: login, path: [{key: status}]}
                                    skip_if_absent: true
  clusters:
    - name: penstock
      typed_extension_protocol_options:
        envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
          "@type": type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
          explicit_http_config:
            http2_protocol_options: {}
      # Past these, Envoy fails the check. The default is 1,024.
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
