domain: api
plans:
  pro: [50/hour, 1000/month]
  pair: [{limit: 40/hour, burst: 60}, {limit: 60/hour, burst: 45}]
default_plan: pro
keys:
  paired: {plan: pair}
rules:
  - {name: plan, per: [key], limit: plan}
  - {name: window, per: [ip], limit: 100/day, algorithm: fixed_window}
  - {name: log, per: [key, endpoint], limit: 100/hour, algorithm: sliding_log}
  - {name: counter, per: [workspace], limit: 100/hour, algorithm: sliding_counter}
  - {name: leaky, per: [key], limit: 100/hour, algorithm: leaky_bucket, queue: 99}
  - {name: slots, per: [key], concurrent: 100, lease: 1h}
  - {name: tokens, per: [key], limit: 1000/day, meter: tokens}
