# Periods are long, so that nothing refills while a loaded machine gets round to the next step.
domain: api
trust: [plan, workspace, billing_anchor]
plans:
  free: {limits: {requests: 10/year, credits: 100/month}}
  pro: {limits: {requests: 50/year, credits: 500/month}}
default_plan: free
costs:
  - {when: {endpoint: /priced}, cost: 5}
rules:
  - {name: priced, per: [key], when: {endpoint: /priced}, limit: 100/year}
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
  - {name: requests, per: [key], when: {endpoint: /plan}, limit: plan.requests}
  - {name: credits, per: [workspace], when: {endpoint: /plan}, limit: plan.credits}
  - {name: input, per: [key], when: {endpoint: /budget}, limit: 1000/year, meter: tokens,
     reserve: 400}
  - {name: money, per: [key], when: {endpoint: /budget}, limit: 5000/year, meter: cents,
     reserve: 10}
  - {name: short-budget, per: [key], when: {endpoint: /short-budget}, limit: 1000/year,
     meter: tokens, reserve: 400, lease: 4s}
  - {name: login, per: [key], when: {endpoint: /login}, limit: 3/day, algorithm: sliding_log,
     count_status: [401], clear_status: [2xx]}
  - {name: monthly, per: [key], when: {endpoint: /monthly}, limit: 1/month}
