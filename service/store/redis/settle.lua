-- The twin of service/algorithms: settles a batch of transactions on the store's clock.
--
-- It only decides and changes buckets. It returns the time and each bucket as it found it, from
-- which batch.cc works out the outcomes with the C++ arithmetic. The files there explain each
-- algorithm, and twin_test.cc holds the two equal.
--
-- KEYS     the buckets, then a list for each sliding log among them
-- ARGV[1]  PREAMBLE, each LIMIT, then each TRANSACTION followed by its CHARGEs

local PREAMBLE = '<HHdd' -- buckets, limits, and for tests the steady and wall time
local LIMIT = '<BBBBddddd' -- as read below
local TRANSACTION = '<HdB' -- charges, and an Errand's void_from and void_if_first_fits
local CHARGE = '<HHBBdd' -- bucket, limit, action, vote, cost, and lease, longest delay or list
local BUCKET = '<BBddddd' -- algorithm, has a list, written at, full at, amount, count, period
local BUCKET_BYTES = 42 -- Its marks follow.
local MARK, MARK_BYTES = '<dd', 16
local INLINE_MARKS = 32 -- A log moves its marks to its list when it has more.

local TOKEN, FIXED, LOG, LEAKY, CONCURRENCY = 0, 1, 2, 4, 5
local IF_ADMITTED, UNLESS_IN_DEBT, ALWAYS, LOOK = 0, 2, 3, 4
local REFUND, RESET, RENEW = 5, 6, 8
local VETO, QUOTA = 0, 1
local DAY = 86400e6
local MAX_COST, MAX_USED, MAX_REFILL = 1e12 + 1, 1e15, 3660 * DAY

local call, pack, read, sub = redis.call, struct.pack, struct.unpack, string.sub
local floor, ceil, min, max = math.floor, math.ceil, math.min, math.max

local input = ARGV[1]
local bucket_count, limit_count, now, wall, position = read(PREAMBLE, input)
local grace_ms = 3600e3 -- Keys must outlive a test's clock, which stands still.
if now == 0 then
  local time = call('TIME')
  now = time[1] * 1e6 + time[2]
  wall, grace_ms = now, 1
end
local found = call('MGET', unpack(KEYS, 1, bucket_count))

-- Exact arithmetic

-- The rounded product and what rounding took from it (Dekker, 1971).
local function product(a, b)
  local a_high, b_high, rounded = a * 134217729, b * 134217729, a * b
  a_high, b_high = a_high - (a_high - a), b_high - (b_high - b)
  local a_low, b_low = a - a_high, b - b_high
  return rounded, a_high * b_high - rounded + a_high * b_low + a_low * b_high + a_low * b_low
end

-- The floor and remainder of a * b / divisor, exact if the floor is below 2^53.
local function muldiv(a, b, divisor)
  local rest, guess = a * b, 0
  if rest >= 2 ^ 52 or rest <= -2 ^ 52 then
    guess = floor(rest / divisor)
    local high, low = product(a, b)
    local guess_high, guess_low = product(guess, divisor)
    rest = (high - guess_high) + (low - guess_low)
  end
  local remainder = rest % divisor
  return guess + (rest - remainder) / divisor, remainder
end

-- Marks: the oldest `b.listed` are in the list `b.list`, and the rest in the string `b.marks`.

local function size(b)
  return b.listed + #b.marks / MARK_BYTES
end

-- Marks read from a list are returned too. They are the ones on which the outcomes depend.
local function mark(b, i)
  if i > b.listed then return read(MARK, b.marks, (i - b.listed - 1) * MARK_BYTES + 1) end
  if not b.cache[i] then
    b.cache[i] = call('LINDEX', b.list, i - 1)
    b.shown[#b.shown + 1] = b.cache[i]
  end
  return read(MARK, b.cache[i])
end

local function total(b)
  local last = size(b)
  if last == 0 then return b.amount end
  return (select(2, mark(b, last)))
end

local function keep(b, first, last)
  local listed = b.listed
  if listed > 0 and (first > 1 or last < listed) then
    b.listed, b.cache = max(min(last, listed) - first + 1, 0), {}
    if b.listed > 0 then
      call('LTRIM', b.list, first - 1, first + b.listed - 2)
    else
      call('DEL', b.list)
    end
  end
  b.marks = sub(b.marks, max(first - listed - 1, 0) * MARK_BYTES + 1,
    max(last - listed, 0) * MARK_BYTES)
end

-- How many marks have their time (field 1) or value (2) below `bound`. Quick if few do.
local function count_below(b, field, bound)
  local low, high, step = 0, size(b), 1
  while low < high do
    local i = min(low + step, ceil((low + high) / 2))
    if select(field, mark(b, i)) < bound then
      low, step = i, step * 2
    else
      high = i - 1
    end
  end
  return low
end

local function shift_marks(b, time, value)
  local marks, shifted = b.marks, {}
  if b.listed > 0 then
    b.shown[#b.shown + 1] = table.concat(call('LRANGE', b.list, 0, -1))
    marks, b.listed = b.shown[#b.shown] .. marks, 0
  end
  for i = 1, #marks / MARK_BYTES do
    local at, old = read(MARK, marks, (i - 1) * MARK_BYTES + 1)
    shifted[i] = pack(MARK, at + time, old + value)
  end
  b.marks = table.concat(shifted)
end

-- Use that drains evenly, as the token and leaky buckets keep it

-- In units, rounded up, and the parts by which that is too much.
local function backlog(b)
  if b.full_at <= now then return 0, 0 end
  local period = b.period
  local units, parts = muldiv(b.full_at - now, b.count, period)
  parts = parts - b.amount
  local excess = -parts % period
  return units + (parts + excess) / period, excess
end

-- The time to drain a backlog that is longer by so much, and the parts that it overshoots by.
local function drain_time(b, units, parts)
  local count, ahead = b.count, b.full_at - now
  local span, rest = muldiv(units, b.period, count)
  rest = rest + parts - b.amount
  local amount = -rest % count
  return (ahead > 0 and ahead or 0) + span + (rest + amount) / count, amount
end

local function add_backlog(b, units, parts)
  local span, amount = 0, 0
  if b.count > 0 then span, amount = drain_time(b, units, parts) end
  if span <= 0 then
    span, amount = 0, 0
  elseif span > MAX_REFILL then
    span, amount = MAX_REFILL, 0
  end
  b.full_at, b.amount = now + span, amount
  if span * b.count > MAX_USED * b.period / 2 and backlog(b) > MAX_USED then
    b.full_at, b.amount = now, 0
    add_backlog(b, MAX_USED, 0)
  end
end

local function move_backlog(b, limit)
  local units, excess = backlog(b)
  if units > limit.capacity then units, excess = limit.capacity, 0 end
  excess = muldiv(excess, limit.period, b.period)
  b.full_at, b.amount, b.count, b.period = now, 0, limit.count, limit.period
  add_backlog(b, units, -excess)
end

-- The arithmetic of one algorithm is `advance`, which returns the units used, `take`, `refund`,
-- and `fits` unless that is only a matter of capacity. Each is made only if the batch needs it.

local function token_bucket(has_overdraft)
  local function update_window(b, limit, used, refunded)
    local ends, overdrawn = mark(b, 1)
    if limit.window == 0 or used <= limit.count or ends <= now then
      b.marks = ''
    else
      b.marks = pack(MARK, ends, max(overdrawn - refunded, used - limit.count))
    end
  end

  local function advance(b, limit)
    if b.count ~= limit.count or b.period ~= limit.period then move_backlog(b, limit) end
    local used = backlog(b)
    if used > limit.capacity and not limit.debt then
      move_backlog(b, limit)
      used = limit.capacity
    end
    if b.marks ~= '' then update_window(b, limit, used, 0) end
    return used
  end

  local function take(b, limit, cost)
    if b.marks ~= '' then
      local ends, overdrawn = mark(b, 1)
      b.marks = pack(MARK, ends, min(overdrawn + cost, MAX_USED))
    elseif has_overdraft then
      local balance = limit.count - backlog(b)
      if balance >= 0 and cost > balance then
        b.marks = pack(MARK, now + limit.window, cost - balance)
      end
    end
    add_backlog(b, cost, 0)
  end

  local function refund(b, limit, cost)
    add_backlog(b, -cost, 0)
    if b.marks ~= '' then update_window(b, limit, backlog(b), cost) end
  end

  return advance, take, refund, has_overdraft and function(b, limit, used, cost, pending)
    local room = limit.capacity - cost - pending
    if used <= limit.count then return used <= room end
    return b.marks ~= '' and select(2, mark(b, 1)) <= room - limit.count
  end
end

local function leaky_bucket()
  local function advance(b, limit)
    if b.count ~= limit.count or b.period ~= limit.period then move_backlog(b, limit) end
    return backlog(b)
  end

  local function take(b, _, cost) add_backlog(b, cost, 0) end

  local function refund(b, _, cost) add_backlog(b, -cost, 0) end

  return advance, take, refund, function(b, limit, used, cost, pending, max_delay)
    if cost == 0 then return used + pending <= limit.capacity end
    return cost <= max(limit.count, limit.capacity) and used + pending <= limit.queue
      and drain_time(b, pending, 0) <= max_delay
  end
end

local function window_end(calendar, period)
  if calendar == 0 then return wall - wall % period + period end
  local today = floor(wall / DAY)
  if calendar == 1 then return (today - (today + 3) % 7 + 7) * DAY end
  local function first_day(year)
    return 365 * (year - 1970) + floor((year - 1969) / 4) - floor((year - 1901) / 100)
      + floor((year - 1601) / 400)
  end
  local year = 1970 + floor(today / 366)
  while first_day(year + 1) <= today do year = year + 1 end
  if calendar == 3 then return first_day(year + 1) * DAY end
  local day = first_day(year)
  local february = first_day(year + 1) - day - 337
  for _, days in ipairs({ 31, february, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31 }) do
    day = day + days
    if day > today then return day * DAY end
  end
end

local function fixed_window(ends)
  local function advance(b, limit)
    if b.amount > limit.count and not limit.debt then b.amount = limit.count end
    b.full_at = b.amount > 0 and ends or 0
    return b.amount
  end

  local function take(b, _, units)
    local count = b.amount + units
    if count <= 0 then
      b.amount, b.full_at = 0, 0
    else
      b.amount, b.full_at = count < MAX_USED and count or MAX_USED, ends
    end
  end

  return advance, take, function(b, limit, cost) take(b, limit, -cost) end
end

local function sliding_window(is_log)
  local function used_before(b, time)
    local count = count_below(b, 1, time)
    return count > 0 and select(2, mark(b, count)) - b.amount or 0
  end

  local function forget_oldest(b, units)
    if units <= 0 then return end
    b.amount = min(b.amount + units, total(b))
    keep(b, count_below(b, 2, b.amount + 1) + 1, size(b))
  end

  -- The start of the slot that is `ahead` of the one that holds `time`.
  local function slot_start(limit, time, ahead)
    local offset = time % limit.period
    local slot = floor(offset * limit.slots / limit.period) + ahead
    return time - offset + ceil(slot * limit.period / limit.slots)
  end

  local function set_full_at(b, limit)
    local last = size(b)
    if last == 0 then
      b.full_at = 0
    elseif is_log then
      b.full_at = mark(b, last) + limit.period
    else
      b.full_at = slot_start(limit, mark(b, last), limit.slots + 1)
    end
  end

  local function record(b, limit, cost)
    if b.amount > MAX_USED then
      shift_marks(b, 0, -b.amount)
      b.amount = 0
    end
    local last, sum = size(b), total(b) + cost
    local join_from = is_log and now or slot_start(limit, now, 0)
    if last > 0 and mark(b, last) >= join_from then keep(b, 1, last - 1) end
    b.marks = b.marks .. pack(MARK, now, sum)
    forget_oldest(b, sum - b.amount - MAX_USED)
    set_full_at(b, limit)
  end

  local function forget_newest(b, limit, cost)
    local sum = total(b) - cost
    if sum <= b.amount then
      keep(b, 1, 0)
    else
      local kept = count_below(b, 2, sum)
      local at = mark(b, kept + 1)
      keep(b, 1, kept)
      b.marks = b.marks .. pack(MARK, at, sum)
    end
    set_full_at(b, limit)
  end

  local function advance_log(b, limit)
    forget_oldest(b, used_before(b, now - limit.period + 1))
    if not limit.debt then forget_oldest(b, total(b) - b.amount - limit.count) end
    set_full_at(b, limit)
    return total(b) - b.amount
  end

  local function advance_counter(b, limit)
    local period, slots = limit.period, limit.slots
    local overlap = period - now % period * slots % period
    local second_slot = slot_start(limit, now, 1 - slots)
    forget_oldest(b, used_before(b, slot_start(limit, now, -slots)))
    local used, leaving = total(b) - b.amount, used_before(b, second_slot)
    if used > limit.count and not limit.debt then
      local room = limit.count - (used - leaving)
      forget_oldest(b, leaving - (room > 0 and muldiv(room, period, overlap) or room))
      used, leaving = total(b) - b.amount, used_before(b, second_slot)
    end
    set_full_at(b, limit)
    local weighted, rest = muldiv(leaving, overlap, period)
    return used - leaving + (rest > 0 and weighted + 1 or weighted)
  end

  return is_log and advance_log or advance_counter, record, forget_newest
end

local function concurrency()
  local function splice(b, before, removed, inserted)
    b.marks = sub(b.marks, 1, before * MARK_BYTES) .. inserted
      .. sub(b.marks, (before + removed) * MARK_BYTES + 1)
    b.full_at = b.marks == '' and 0 or mark(b, size(b))
  end

  local function hold(b, limit, _, lease)
    local ends = now + limit.period
    splice(b, count_below(b, 1, ends + 1), 0, pack(MARK, ends, lease))
  end

  local function release(b, _, _, lease)
    local name, at = pack('<d', lease), 0
    repeat
      at = string.find(b.marks, name, at + 1, true)
      if not at then return false end
    until at % MARK_BYTES == 9
    splice(b, floor(at / MARK_BYTES), 1, '')
    return true
  end

  local function advance(b)
    local ended = count_below(b, 1, now + 1)
    if ended > 0 then keep(b, ended + 1, size(b)) end
    return size(b)
  end

  return advance, hold, release, function(_, limit, used, cost, pending)
    return used + min(cost, 1) + min(pending, 1) <= limit.count
  end
end

local function arithmetic(algorithm, calendar, period, window)
  if algorithm == TOKEN then return token_bucket(window > 0) end
  if algorithm == FIXED then return fixed_window(window_end(calendar, period)) end
  if algorithm == LEAKY then return leaky_bucket() end
  if algorithm == CONCURRENCY then return concurrency() end
  return sliding_window(algorithm == LOG)
end

-- Loading and saving

local limits, buckets, expiries = {}, {}, {}

-- A key outlives its use by up to an eighth of a period, so that most writes can leave its expiry
-- as it is. That makes them much cheaper.
local function expiry(algorithm, full_at, period)
  return algorithm == FIXED and full_at or full_at + -full_at % (period / 8)
end

for i = 1, limit_count do
  local algorithm, calendar, debt, slots, count, period, capacity, window, queue
  algorithm, calendar, debt, slots, count, period, capacity, window, queue, position =
    read(LIMIT, input, position)
  local advance, take, refund, fits = arithmetic(algorithm, calendar, period, window)
  local debt_above = capacity
  if algorithm == TOKEN and window > 0 then debt_above = count end
  if algorithm == CONCURRENCY or (algorithm == LEAKY and debt == 0) then debt_above = math.huge end
  limits[i] = {
    algorithm = algorithm, debt = debt == 1, slots = slots, count = count, period = period,
    capacity = capacity, window = window, queue = queue, debt_above = debt_above,
    now = algorithm == FIXED and wall or now,
    advance = advance, take = take, refund = refund, fits = fits,
  }
end

local function load_bucket(i, list)
  local stored = found[i]
  local algorithm, has_list, written_at, full_at, amount, count, period = TOKEN, 0, 0, 0, 0, 0, 0
  local marks = ''
  if stored and #stored % MARK_BYTES == BUCKET_BYTES % MARK_BYTES and #stored >= BUCKET_BYTES then
    algorithm, has_list, written_at, full_at, amount, count, period = read(BUCKET, stored)
    if has_list == 0 then expiries[i] = expiry(algorithm, full_at, period) end
    if #stored > BUCKET_BYTES then marks = sub(stored, BUCKET_BYTES + 1) end
  end
  -- Eight fields fill a table exactly; a ninth would double its cost.
  local b = {
    algorithm = algorithm, full_at = full_at, amount = amount, count = count, period = period,
    marks = marks, listed = 0, written_at = written_at,
  }
  if has_list == 1 and list then
    b.list, b.listed, b.cache, b.shown = list, call('LLEN', list), {}, { stored }
    found[i] = b.shown
  end
  -- The clock has stepped back, as it may in a failover: carry on from where the bucket was.
  if written_at > now and algorithm ~= FIXED then
    b.full_at, b.written_at = full_at + now - written_at, now
    shift_marks(b, now - written_at, 0)
  end
  buckets[i] = b
  return b
end

local function empty(b, limit)
  if b.listed > 0 then keep(b, 1, 0) end
  b.algorithm, b.full_at, b.amount, b.marks = limit.algorithm, 0, 0, ''
end

local function move_marks_to_list(b)
  if b.listed == 0 then call('DEL', b.list) end
  for from = 1, #b.marks, INLINE_MARKS * MARK_BYTES do
    local marks = {}
    for at = from, min(from + INLINE_MARKS * MARK_BYTES - 1, #b.marks), MARK_BYTES do
      marks[#marks + 1] = sub(b.marks, at, at + MARK_BYTES - 1)
    end
    b.listed = call('RPUSH', b.list, unpack(marks))
  end
  b.marks = ''
end

local function encode(b, written_at)
  local head = pack(BUCKET, b.algorithm, b.listed > 0 and 1 or 0, written_at, b.full_at, b.amount,
    b.count, b.period)
  return b.marks == '' and head or head .. b.marks
end

local function save_bucket(i, b)
  local algorithm, stored = b.algorithm, found[i]
  local clock = algorithm == FIXED and wall or now
  if b.full_at <= clock then
    if stored then call('DEL', KEYS[i]) end
    return
  end
  if algorithm == LOG and #b.marks > INLINE_MARKS * MARK_BYTES then move_marks_to_list(b) end
  -- Taking sets `written_at`. Otherwise the bucket is most likely as it was.
  local value = encode(b, b.written_at)
  if value == stored or (b.shown and value == b.shown[1]) then return end
  if b.written_at ~= now then value = encode(b, now) end
  local expires = expiry(algorithm, b.full_at, b.period)
  if expires == expiries[i] and b.listed == 0 and #value == #stored then
    call('SETRANGE', KEYS[i], '0', value)
    return
  end
  local life_ms = ceil((expires - clock) / 1000) + grace_ms
  call('PSETEX', KEYS[i], life_ms, value)
  if b.listed > 0 then call('PEXPIRE', b.list, life_ms) end
end

-- Settling

-- By bucket, the costs of this transaction that wait for its verdict.
local pending = {}
-- The charges that do: bucket number, limit, cost and lease, for each in turn.
local waiting, waiting_end = {}, 0

-- Does all that does not wait for the verdict, and returns whether the charge fits.
local function begin(i, limit, action, cost, extra)
  local list = limit.algorithm == LOG and KEYS[bucket_count + extra]
  local b, used = buckets[i] or load_bucket(i, list), 0
  if list then b.list = list end
  if b.algorithm ~= limit.algorithm or b.full_at <= limit.now or action == RESET then
    empty(b, limit)
  else
    used = limit.advance(b, limit)
  end
  b.count, b.period = limit.count, limit.period
  if action > LOOK then
    if action == RESET then return true end
    local held = limit.refund(b, limit, cost, extra)
    if held and action == RENEW then limit.take(b, limit, cost, extra) end
    return held or action == REFUND
  end

  local ahead, fits = pending[i] or 0, limit.fits
  if fits then
    fits = fits(b, limit, used, cost, ahead, extra)
  else
    fits = used + cost + ahead <= limit.capacity
  end
  if cost == 0 or action == LOOK then return fits end
  if action == IF_ADMITTED then
    if fits then
      pending[i] = ahead + cost < MAX_COST and ahead + cost or MAX_COST
      local n = waiting_end
      waiting[n + 1], waiting[n + 2], waiting[n + 3], waiting[n + 4] = i, limit, cost, extra
      waiting_end = n + 4
    end
  elseif fits or action == ALWAYS or (action == UNLESS_IN_DEBT and used <= limit.debt_above) then
    b.written_at = now
    limit.take(b, limit, cost, extra)
  end
  return fits
end

-- Reads from each list the mark that says how long a refused call must wait.
local function show_waits(count, from)
  local ahead = {}
  for _ = 1, count do
    local i, limit, action, _, cost, _, next_charge = read(CHARGE, input, from)
    local b, costs = buckets[i], (ahead[i] or 0) + cost
    if b.listed > 0 and action <= LOOK then
      count_below(b, 2, total(b) - limits[limit].count + costs)
    end
    if action < LOOK then ahead[i] = min(costs, MAX_COST) end
    from = next_charge
  end
end

local has_lists = #KEYS > bucket_count
while position <= #input do
  local count, void_from, void_if_fits, first = read(TRANSACTION, input, position)
  local live, admitted, quota = void_from == 0 or wall < void_from, true, nil
  position, waiting_end = first, 0
  for n = 1, count do
    local i, limit, action, vote, cost, extra
    i, limit, action, vote, cost, extra, position = read(CHARGE, input, position)
    local fits = not live or begin(i, limits[limit], action, cost, extra)
    if void_if_fits == 1 and n == 1 and fits then live = false end
    if vote == VETO then
      admitted = admitted and fits
    elseif vote == QUOTA then
      quota = quota or fits
    end
  end
  admitted = admitted and quota ~= false
  for n = 1, waiting_end, 4 do
    local i, limit = waiting[n], waiting[n + 1]
    pending[i] = 0
    if admitted then
      buckets[i].written_at = now
      limit.take(buckets[i], limit, waiting[n + 2], waiting[n + 3])
    end
  end
  if has_lists and live and not admitted then show_waits(count, first) end
end

for i = 1, bucket_count do
  if buckets[i] then save_bucket(i, buckets[i]) end
end
return { now, wall, found }
