-- Writes to and reads one SharedMap, which is the hash KEYS[2]. One hash holds everything, so an
-- eviction takes all of it or nothing. The store's clock is never read.
--
-- Field        Value
-- 'k' .. key   An entry: a stamp of 16 digits, then '+' and the text, or '-' if it was erased
-- 'head'       The map's version: 16 digits that count the changes, then the last writer's token
-- 'c' .. n     The version after change number n, then the key that changed. Only the latest stay.
-- 'live'       How many entries are not erased
--
-- ARGV  the caller's version, a cursor if it is reading the whole map, a token of 16 characters,
--       the most live entries if the write is new, then pairs of key and entry. A new write gets a
--       stamp above the old entry's. Any other write counts only if its own stamp is above that.
--
-- Returns nothing if the caller is up to date. Otherwise it returns a status, the version, the next
-- cursor, and pairs of key and entry. The status is 'ok', 'full', or 'lost' if the changes since
-- the caller's version are not known here. Then nothing was written, and it must read everything.
-- It is 'more' if those changes do not fit in one reply. Then nothing was written or read by cursor,
-- and the version is that of the last change in the reply.

local EMPTY = string.rep('0', 32)
local CHANGES_KEPT = 2000
-- A reply ends once it has passed either of these.
local MOST_SCANNED, MOST_BYTES = 250, 512 * 1024
local FLOOR = 'kfloor'

local hash, call, sub = KEYS[2], redis.call, string.sub
local known, cursor, token, most = ARGV[1], ARGV[2], ARGV[3], tonumber(ARGV[4])
local head = call('HGET', hash, 'head') or EMPTY
if head == known and cursor == '' and #ARGV == 4 then return {} end

local function number_in(text) return text and tonumber(sub(text, 1, 16)) or 0 end
local function digits(number) return string.format('%016.0f', number) end
local function is_live(entry) return entry and sub(entry, 17, 17) == '+' end
local function change(number) return call('HGET', hash, 'c' .. digits(number)) end

-- The token tells a version from one of the same number, written after a wipe or a failover.
local function is_ancestor(version)
  if version == head then return true end
  if #version ~= #EMPTY then return false end
  if version == EMPTY then return change(1) end
  return sub(change(number_in(version)) or '', 1, 32) == version
end
if not is_ancestor(known) then return { 'lost', head, '', {} } end

local status, found, bytes = 'ok', {}, 0
local function report(key, entry)
  found[#found + 1] = key
  found[#found + 1] = entry
  bytes = bytes + #entry
end

for number = number_in(known) + 1, number_in(head) do
  local record = change(number) or ''
  local key = sub(record, 33)
  local entry = call('HGET', hash, 'k' .. key)
  if entry then report(key, entry) end
  if bytes > MOST_BYTES then return { 'more', sub(record, 1, 32), '', found } end
end

for i = 5, #ARGV, 2 do
  local key, entry = ARGV[i], ARGV[i + 1]
  local old = call('HGET', hash, 'k' .. key)
  local growth = (is_live(entry) and 1 or 0) - (is_live(old) and 1 or 0)
  if most then
    entry = digits(math.max(number_in(entry), number_in(old) + 1)) .. sub(entry, 17)
  end
  if most and growth > 0 and number_in(call('HGET', hash, 'live')) >= most then
    status = 'full'
  elseif old and number_in(entry) <= number_in(old) then
    report(key, old)
  else
    local number = number_in(head) + 1
    head = digits(number) .. token
    call('HSET', hash, 'k' .. key, entry, 'c' .. digits(number), head .. key, 'head', head)
    call('HINCRBY', hash, 'live', growth)
    call('HDEL', hash, 'c' .. digits(number - CHANGES_KEPT))
    report(key, entry)
  end
end

if cursor ~= '' then
  local floor = number_in(call('HGET', hash, FLOOR))
  local scanned = 0
  repeat
    local page = call('HSCAN', hash, cursor, 'MATCH', 'k*', 'COUNT', 25)
    cursor, scanned = page[1], scanned + 25
    for i = 1, #page[2], 2 do
      local field, entry = page[2][i], page[2][i + 1]
      if is_live(entry) or number_in(entry) >= floor then
        report(sub(field, 2), entry)
      else
        call('HDEL', hash, field)
      end
    end
  until cursor == '0' or scanned >= MOST_SCANNED or bytes > MOST_BYTES
end
return { status, head, cursor, found }
