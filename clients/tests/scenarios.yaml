# What every client does against the real server on policy.yaml.
#
# A step is a command of driver.py, or `sleep`. `call` on the scenario is the default for its steps,
# and the key is the scenario's own. `expect` lists fields of the reply, a pair being a range, and
# `elapsed` is the least time since the scenario began: load can only lengthen it. In a string,
# <bad> becomes the language's own kind of invalid text: the byte 0xff, or a lone surrogate.

check counts down and then refuses:
  call: {endpoint: GET /two}
  steps:
    - {op: check, expect: {allowed: true, unreachable: false, rule: two, remaining: 1, retry_after: -1}}
    - {op: check, call: {peek: true}, expect: {allowed: true}}
    - {op: check, call: {cost: 0}, expect: {allowed: true, remaining: 1}}
    - {op: check, expect: {allowed: true, remaining: 0, delay: 0}}
    - {op: check, expect: {allowed: false, unreachable: false, retry_after: [42000, 43200]}}

check sends the cost, the address and the attributes:
  steps:
    - {op: check, call: {endpoint: GET /two, cost: 2}, expect: {remaining: 0}}
    - {op: check, call: {endpoint: /address, ip: "2001:db8::1"}, expect: {rule: address}}
    - {op: check, call: {endpoint: /tenant, attributes: {tenant: a<id>}}, expect: {allowed: true}}
    - {op: check, call: {endpoint: /tenant, attributes: {tenant: b<id>}}, expect: {allowed: true}}
    - {op: check, call: {endpoint: /tenant, attributes: {tenant: a<id>}}, expect: {allowed: false}}

check reports a delay and does not wait for it:
  call: {endpoint: /slots/slow-queue}
  steps:
    - {op: check, expect: {allowed: true, delay: 0}}
    - {op: check, expect: {allowed: true, delay: [86000, 86400]}}

invalid text is counted like any other:
  policy: allow
  call: {key: "<bad><id>", endpoint: "/any/<bad>?<bad>", attributes: {note: "<bad>"}}
  steps:
    - {op: check, expect: {unreachable: false, rule: anything, remaining: 2}}
    - {op: wait, expect: {remaining: 1}}
    - {op: refund, amount: 1, meter: "", expect: {remaining: 2}}

a bad request is an error under any policy:
  policy: allow
  steps:
    - {op: check, call: {domain: nowhere}, expect: {error: NOT_FOUND}}
    - {op: check, call: {ip: 1.2.3}, expect: {error: INVALID_ARGUMENT}}
    - {op: wait, call: {domain: nowhere}, expect: {error: NOT_FOUND}}
    - {op: report, amount: 1, meter: nothing, expect: {error: NOT_FOUND}}

an oversized call is an error under any policy:
  policy: allow
  steps:
    - {op: check, call: {key: <5MB>}, expect: {error: RESOURCE_EXHAUSTED}}
    - {op: check, expect: {allowed: true, unreachable: false}}

allow lets calls through when the sidecar is down:
  {sidecar: down, policy: allow, steps: [{op: check, expect: {allowed: true, unreachable: true}}]}

refuse turns calls away when the sidecar is down:
  sidecar: down
  policy: refuse
  steps: [{op: check, expect: {allowed: false, unreachable: true, retry_after: 1}}]

fail passes the error on when the sidecar is down:
  {sidecar: down, policy: fail, steps: [{op: check, expect: {error: UNAVAILABLE}}]}

a silent sidecar is unreachable at the deadline:
  sidecar: silent
  policy: allow
  timeout: 0.2
  steps:
    - {op: check, expect: {allowed: true, unreachable: true, elapsed: 0.19}}
    - {op: refund, amount: 1, meter: "", expect: {error: DEADLINE_EXCEEDED}}

wait outlasts a sidecar that is down, whatever the policy:
  sidecar: down
  policy: allow
  steps: [{op: wait, cancel_after: 0.25, expect: {error: CANCELLED}}]

wait honours retry_after:
  call: {endpoint: /second}
  steps:
    - {op: check, expect: {allowed: true}}
    - {op: wait, expect: {allowed: true, elapsed: 1}}

wait honours delay:
  call: {endpoint: /queue}
  steps:
    - {op: check, expect: {allowed: true}}
    - {op: wait, expect: {allowed: true, elapsed: 1}}

wait fails at once for a call that can never fit:
  steps: [{op: wait, call: {endpoint: GET /two, cost: 3}, expect: {error: NEVER_FITS}}]

wait paces a caller under a rule, across endpoints, and nobody else:
  steps:
    - {op: wait, call: {endpoint: /any/1}, expect: {remaining: 2}}
    - {op: wait, call: {endpoint: /any/2}, cancel_after: 0.25, expect: {error: CANCELLED}}
    - {op: wait, call: {endpoint: /any/1, key: other<id>}, expect: {remaining: 2}}
    - {op: wait, call: {endpoint: GET /two}, expect: {remaining: 1}}
    - {op: check, call: {endpoint: /any/1}, expect: {remaining: 1}}

wait paces by cost:
  steps:
    - {op: wait, call: {endpoint: /every-100ms/1, cost: 5}, expect: {allowed: true}}
    - {op: wait, call: {endpoint: /every-100ms/2}, expect: {allowed: true, elapsed: 0.5}}

wait remembers a caller among many:
  call: {endpoint: GET /two}
  steps:
    - {op: wait, expect: {allowed: true}}
    - {op: wait, call: {key: <unique>}, repeat: 70, expect: {allowed: true}}
    - {op: wait, cancel_after: 0.25, expect: {error: CANCELLED}}

a cancelled wait gives up its turn:
  call: {endpoint: /every-2s}
  steps:
    - {op: wait, cancel_after: 0.01, repeat: 40}
    # Forty turns would take 80 seconds.
    - {op: wait, cancel_after: 50, expect: {allowed: true}}

a wait cancelled in its delay releases its lease:
  steps:
    - {op: check, call: {endpoint: /slots/slow-queue}, expect: {allowed: true}}
    - {op: wait, call: {endpoint: /slots/slow-queue}, cancel_after: 0.5, expect: {error: CANCELLED}}
    - {op: wait, call: {endpoint: /slots/other}, expect: {rule: slots, remaining: 0}}

a lease holds its slot until its scope ends:
  call: {endpoint: /slot}
  steps:
    - {op: wait, expect: {allowed: true}}
    - {op: hold}
    - {op: check, expect: {allowed: false, rule: slot}}
    - {op: release}
    - {op: check, expect: {allowed: true}}

a lease renews itself past its term, and says when it is lost:
  call: {endpoint: /short-slot}
  steps:
    - {op: check, expect: {allowed: true}}
    - {op: hold}
    - {op: hold}
    - {op: sleep, seconds: 4.5}
    - {op: check, expect: {allowed: false}}
    - {op: release}
    - {op: lost}
    - {op: release}

holding a decision without a lease does nothing:
  call: {endpoint: GET /two}
  steps:
    - {op: check, expect: {remaining: 1}}
    - {op: hold}
    - {op: release}
    - {op: check, expect: {remaining: 0}}

a meter is paid afterwards:
  call: {endpoint: /chat}
  steps:
    - {op: report, amount: 130, meter: tokens, expect: {rule: tokens, remaining: -30}}
    - {op: check, expect: {allowed: false}}
    - {op: refund, amount: 40, meter: tokens, expect: {rule: tokens, remaining: 10}}
    - {op: check, expect: {allowed: true}}

a refund gives back only what its call was charged:
  call: {endpoint: GET /two}
  steps:
    - {op: check, call: {cost: 2}, expect: {remaining: 0}}
    - {op: refund_last, amount: 1, expect: {rule: two, remaining: 1}}
    - {op: check, call: {cost: 2}, expect: {allowed: false}}
    - {op: refund_last, amount: 2, expect: {rule: two, remaining: 1}}

a batch is decided in order:
  call: {endpoint: GET /two}
  steps:
    - {op: batch, calls: [{}, {cost: 2}, {}, {}], expect: {verdicts: [true, false, true, false]}}

all_limits gives every limit:
  call: {endpoint: /plan}
  steps:
    - {op: check, expect: {limits: {}}}
    - {op: check, call: {all_limits: true}, expect: {limits: {requests: 8, credits: 98}}}
    - {op: check, call: {all_limits: true, peek: true}, expect: {limits: {requests: 8, credits: 98}}}

trusted attributes choose the plan and the workspace:
  call: {endpoint: /plan, all_limits: true, attributes: {plan: pro, workspace: <id>}}
  steps:
    - {op: check, expect: {limits: {requests: 49, credits: 499}}}
    - {op: wait, call: {key: other<id>}, expect: {limits: {requests: 49, credits: 498}}}

a trusted billing anchor ends the month:
  call: {endpoint: /monthly, attributes: {billing_anchor: <in 1000 s>}}
  steps:
    - {op: check, expect: {allowed: true}}
    - {op: check, expect: {allowed: false, retry_after: [800, 1000]}}

a scope settles its amounts on every way out:
  call: {endpoint: /budget, all_limits: true}
  steps:
    - {op: reserve, amounts: {tokens: 100, cents: 3}, expect: {limits: {input: 600, money: 4990}}}
    - {op: reserve, amounts: {tokens: 50}, throws: true, expect: {limits: {input: 500, money: 4987}}}
    - {op: reserve, amounts: {tokens: 0}, expect: {limits: {input: 450, money: 4977}}}
    - {op: check, call: {peek: true}, expect: {limits: {input: 850, money: 4977}}}

an estimate stands if nothing is recorded, and a refusal opens no scope:
  call: {endpoint: /budget}
  steps:
    - {op: reserve, expect: {allowed: true, remaining: 600}}
    - {op: reserve, throws: true, expect: {allowed: true, remaining: 200}}
    - {op: reserve, amounts: {tokens: 0}, expect: {allowed: false, rule: input}}
    - {op: reserve, call: {reserve: {tokens: 150}}, expect: {allowed: true, remaining: 50}}

a reservation is renewed past its term, and settled once:
  call: {endpoint: /short-budget}
  steps:
    - {op: check, expect: {remaining: 600}}
    - {op: hold}
    - {op: record, amounts: {tokens: 7}}
    - {op: hold}
    - {op: sleep, seconds: 4.5}
    - {op: record, amounts: {tokens: 20}}
    - {op: record, amounts: {tokens: 100}}
    - {op: release}
    - {op: release}
    - {op: check, call: {peek: true}, expect: {remaining: 900}}

a scope settles its status:
  call: {endpoint: /login}
  steps:
    - {op: reserve, status: 401, expect: {remaining: 2}}
    - {op: reserve, status: 500, expect: {remaining: 1}}
    - {op: reserve, status: 200, expect: {remaining: 1}}
    - {op: reserve, status: 401, throws: true, expect: {remaining: 2}}
    - {op: reserve, throws: true, expect: {remaining: 1}}
    - {op: reserve, expect: {remaining: 0}}
    - {op: reserve, status: 200, expect: {allowed: false}}

a scope frees its slot, even with an amount for an unknown meter:
  call: {endpoint: /slot}
  steps: [{op: reserve, amounts: {nothing: 1}, repeat: 2, expect: {allowed: true}}]

reserve waits out a delay:
  call: {endpoint: /queue}
  steps:
    - {op: check, expect: {allowed: true}}
    - {op: reserve, expect: {allowed: true, elapsed: 1}}

reserve follows the policy when the sidecar is down:
  sidecar: down
  policy: allow
  steps: [{op: reserve, amounts: {tokens: 1}, status: 200, expect: {unreachable: true}}]

the policy prices a call that gives no cost:
  call: {endpoint: /priced}
  steps:
    - {op: check, expect: {remaining: 95}}
    - {op: check, call: {cost: 1}, expect: {remaining: 94}}
    - {op: wait, expect: {remaining: 89}}

a scope reports an amount that had no estimate:
  call: {endpoint: /chat}
  steps:
    - {op: reserve, amounts: {tokens: 30}, throws: true, expect: {allowed: true}}
    - {op: check, call: {peek: true}, expect: {remaining: 70}}
