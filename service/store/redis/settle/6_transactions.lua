-- Settles each transaction in turn, and saves what changed.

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
