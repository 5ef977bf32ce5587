-- Reads the limits, and loads and saves buckets.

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
