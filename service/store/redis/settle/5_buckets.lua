-- Reads the limits, and loads and saves buckets.

-- The last three are by bucket.
local limits, buckets, limit_of, expiries = {}, {}, {}, {}

-- A key outlives its use by up to an eighth of a period, so that most writes can leave its expiry
-- as it is. That makes them much cheaper.
local function expiry(algorithm, full_at, period)
  return algorithm == FIXED and full_at or full_at + -full_at % (period / 8)
end

for i = 1, limit_count do
  -- `window` is a token bucket's burst window, or the end of a fixed one.
  local algorithm, slots, group_size, count, period, capacity, debt_above, window, latest_end
  algorithm, slots, group_size, count, period, capacity, debt_above, window, latest_end, position =
    read(LIMIT, input, position)
  local used, take, refund, fits = arithmetic(algorithm, window)
  limits[i] = {
    algorithm = algorithm, slots = slots, group_size = group_size, count = count, period = period,
    capacity = capacity, debt_above = debt_above, window = window, latest_end = latest_end,
    now = algorithm == FIXED and wall - recent_step or now,
    used = used, take = take, refund = refund, fits = fits,
  }
end

local function empty(b, limit)
  if b.listed > 0 then keep(b, 1, 0) end
  b.full_at, b.amount, b.rate, b.marks = 0, 0, 0, ''
  b.written_at, b.busy, b.group_size = 0, 0, limit.group_size
end

local function load_bucket(i, limit)
  local stored = found[i]
  local algorithm, has_list, group_size, busy, written_at, full_at, amount, rate = -1, 0, 1, 0, 0, 0, 0, 0
  local marks = ''
  if stored and #stored % MARK_BYTES == BUCKET_BYTES % MARK_BYTES and #stored >= BUCKET_BYTES then
    algorithm, has_list, group_size, busy, written_at, full_at, amount, rate = read(BUCKET, stored)
    if has_list == 0 then expiries[i] = expiry(algorithm, full_at, limit.period) end
    if #stored > BUCKET_BYTES then marks = sub(stored, BUCKET_BYTES + 1) end
  end
  -- Eight fields fill a table exactly; a ninth would double its cost.
  local b = {
    full_at = full_at, amount = amount, rate = rate, marks = marks, listed = 0,
    written_at = written_at, busy = busy, group_size = group_size,
  }
  buckets[i], limit_of[i] = b, limit
  if algorithm ~= limit.algorithm then b.full_at = 0 end
  if limit.algorithm == LOG then
    b.list = KEYS[i + 1] .. ':log'
    if has_list == 1 then
      b.listed, b.cache, b.shown = call('LLEN', b.list), {}, { stored }
      found[i] = b.shown
    end
  end
  -- The store's clock has stepped back, as it may in a failover: carry on from where the bucket was.
  if written_at > now then
    b.written_at = now
    if algorithm ~= FIXED then
      b.full_at = b.full_at + now - written_at
      shift_marks(b, 1, now - written_at, 0)
    end
  end
  return b
end

-- Returns the bucket, after letting time pass.
local function advance(i, limit)
  local b = buckets[i] or load_bucket(i, limit)
  if b.full_at <= limit.now then
    empty(b, limit)
  elseif limit.algorithm == FIXED then
    follow_wall_clock(b, limit)
  end
  return b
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

local function save_bucket(i, b, limit)
  local algorithm, stored, key = limit.algorithm, found[i], KEYS[i + 1]
  if b.full_at <= limit.now then
    if stored then call('DEL', key) end
    return
  end
  if algorithm == LOG and #b.marks > INLINE_MARKS * MARK_BYTES then move_marks_to_list(b) end
  local value = pack(BUCKET, algorithm, b.listed > 0 and 1 or 0, b.group_size, b.busy, b.written_at,
    b.full_at, b.amount, b.rate)
  if b.marks ~= '' then value = value .. b.marks end
  if value == stored or (b.shown and value == b.shown[1]) then return end
  local expires = expiry(algorithm, b.full_at, limit.period)
  if expires == expiries[i] and b.listed == 0 and #value == #stored then
    call('SETRANGE', key, '0', value)
    return
  end
  local life = expires - now
  -- A window outlasts its end, for an instance whose clock is behind or is put back.
  if algorithm == FIXED then life = expires - wall + 1e6 + min(recent_step, 900e6) end
  local life_ms = max(ceil(life / 1000), 0) + grace_ms
  call('PSETEX', key, life_ms, value)
  if b.listed > 0 then call('PEXPIRE', b.list, life_ms) end
end
