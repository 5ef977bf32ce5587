version: v2
modules:
  - path: proto
    includes:
      - proto/penstock
lint:
  use:
    - STANDARD
    - COMMENTS
  except:
    # The services are called RateLimiter and Admin.
    - SERVICE_SUFFIX
breaking:
  use:
    - FILE
