domain: edge
descriptors:
  - {key: user, rate_limit: {unit: day, requests_per_unit: 100}}
