# Periods are long, so that nothing refills while a loaded machine gets round to the next step.
domain: api
rules:
  - {name: two, per: [key], when: {endpoint: [GET /two, GET /v1/two]}, limit: 2/day,
     algorithm: token_bucket, error: too_many, message: Two a day – no more}
  - {name: anything, per: [key], when: {endpoint: "/any/{id}"}, limit: 3/day}
  - {name: query, per: [key], when: {endpoint: /search, query: {deep: "yes"}}, limit: 4/day}
  - {name: address, per: [ip], when: {endpoint: /address}, limit: 1000/month}
  - {name: tenant, per: [tenant], when: {endpoint: /tenant}, limit: 1/day}
  - {name: second, per: [key], when: {endpoint: /second}, limit: 1/second}
  - {name: every-2s, per: [key], when: {endpoint: /every-2s}, limit: 1800/hour}
  - {name: every-100ms, per: [key], when: {endpoint: "/every-100ms/{id}"}, limit: 36000/hour}
  - {name: pool, per: [key], when: {endpoint: /pool}, limit: 600/minute}
  - {name: bench, per: [key], when: {endpoint: /bench}, limit: 1000000/second}
  - {name: queue, per: [key], when: {endpoint: /queue}, limit: 1/second,
     algorithm: leaky_bucket, queue: 3}
  - {name: slow-queue, per: [key], when: {endpoint: /slots/slow-queue}, limit: 1/day,
     algorithm: leaky_bucket, queue: 1}
  - {name: slots, per: [key], when: {endpoint: /slots/*}, concurrent: 2, lease: 15m}
  - {name: slot, per: [key], when: {endpoint: /slot}, concurrent: 1, lease: 15m}
  - {name: short-slot, per: [key], when: {endpoint: /short-slot}, concurrent: 1, lease: 4s}
  - {name: tokens, per: [key], when: {endpoint: /chat}, limit: 100/month, meter: tokens}
