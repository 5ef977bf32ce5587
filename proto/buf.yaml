version: v2
lint:
  use: [STANDARD]
  except: [SERVICE_SUFFIX]
  # Other projects own the names in these.
  ignore: [envoy, grpc]
