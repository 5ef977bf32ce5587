-- The algorithms. First, use that drains evenly, as the token and leaky buckets keep it.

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
