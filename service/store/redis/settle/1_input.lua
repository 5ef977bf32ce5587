-- The twin of service/algorithms: settles a batch of transactions.
--
-- The files of this folder are joined in order into one script, so each sees the earlier ones'
-- locals.
--
-- It only decides and changes buckets. It returns the time and each bucket as it found it, from
-- which batch.cc works out the outcomes with the C++ arithmetic. The files there explain each
-- algorithm, and twin_test.cc holds the two equal.
--
-- The store's clock serves as the steady one. The wall clock is the caller's.
--
-- KEYS     a key by which a proxy routes, the buckets, then a list for each sliding log among them
-- ARGV[1]  PREAMBLE, each LIMIT, then each TRANSACTION followed by its CHARGEs

local PREAMBLE = '<HHddd' -- buckets, limits, wall time, its recent step, for tests the steady time
local LIMIT = '<BBBdddddd' -- as read in 5_buckets.lua
local TRANSACTION = '<HBdB' -- charges, whether any is in a group, void_from, void_if_first_fits
local CHARGE = '<HHBBdd' -- bucket, limit, action, vote, cost, and one more number: see batch.cc
local BUCKET = '<BBBI4dddd' -- algorithm, has a list, group size, busy, written, full, amount, rate
local BUCKET_BYTES = 39 -- Its marks follow.
local MARK, MARK_BYTES = '<dd', 16
local INLINE_MARKS = 32 -- A log moves its marks to its list when it has more.

local TOKEN, FIXED, LOG, LEAKY, CONCURRENCY = 0, 1, 2, 4, 5
local IF_ADMITTED, UNLESS_IN_DEBT, ALWAYS, LOOK = 0, 2, 3, 4
local REFUND, RESET, RENEW = 5, 6, 8
local VETO, QUOTA = 0, 1
local MAX_COST, MAX_USED, MAX_REFILL = 1e12 + 1, 1e15, 3660 * 86400e6
local LONGEST_BUSY_MS, REFUND_TOLERANCE = 2 ^ 26 - 1, 250e3

local call, pack, read, sub = redis.call, struct.pack, struct.unpack, string.sub
local floor, ceil, min, max = math.floor, math.ceil, math.min, math.max

local input = ARGV[1]
local bucket_count, limit_count, wall, recent_step, now, position = read(PREAMBLE, input)
local grace_ms = 3600e3 -- Keys must outlive a test's clock, which stands still.
if now == 0 then
  local time = call('TIME')
  now, grace_ms = time[1] * 1e6 + time[2], 1
end
local found = call('MGET', unpack(KEYS, 2, bucket_count + 1))
