-- Writes to and reads one SharedMap, which is the hash KEYS[1].
--
-- An entry's field is 'k' and its key. Its value is a stamp of 16 digits, which orders the writes
-- to that key, then '+' and the text, or '-' if it was erased. The field 'version' changes with
-- every write.
--
-- ARGV  the version that the caller has, the most entries, how long an erasure is remembered,
--       then pairs of field and value. A stamp of zero makes a new write; any other restores an
--       old one, unless the store has a newer.
--
-- Returns 0 if the caller is up to date, 1 if the map is full, or else the time and the hash.

local key, known, most, memory = KEYS[1], ARGV[1], tonumber(ARGV[2]), tonumber(ARGV[3])
local version = redis.call('HGET', key, 'version')
if version == known and #ARGV == 3 then return 0 end

local time = redis.call('TIME')
local now = time[1] * 1e6 + time[2]

local function stamp_of(value)
  return value and tonumber(string.sub(value, 1, 16)) or 0
end

local function is_live(value)
  return value and string.sub(value, 17, 17) == '+'
end

local live, hash = 0, redis.call('HGETALL', key)
for i = 2, #hash, 2 do
  if is_live(hash[i]) then
    live = live + 1
  elseif hash[i - 1] ~= 'version' and stamp_of(hash[i]) < now - memory then
    redis.call('HDEL', key, hash[i - 1])
  end
end

local changed = not version
for i = 4, #ARGV, 2 do
  local field, value = ARGV[i], ARGV[i + 1]
  local old = redis.call('HGET', key, field)
  if stamp_of(value) == 0 then
    if live >= most and is_live(value) and not is_live(old) then return 1 end
    value = string.format('%016.0f', math.max(now, stamp_of(old) + 1)) .. string.sub(value, 17)
  end
  if stamp_of(value) > stamp_of(old) then
    redis.call('HSET', key, field, value)
    changed = true
  end
end
if changed then
  redis.call('HSET', key, 'version', string.format('%016.0f', math.max(now, stamp_of(version) + 1)))
end
return { now, redis.call('HGETALL', key) }
