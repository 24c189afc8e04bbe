-- KEYS: the head; then per table its records, its index, and each record's packed index entries.
-- ARGV: format version, expected checkpoint, new checkpoint, replay mark, outbox; then per table three
-- numbers, and so many of each: keys with their values, keys to delete, and the packed index entries of the first.
--
-- Redis never rolls a script back, so whatever can fail is tried before the first write. Running out of
-- memory fails only a script's first write.
local head = redis.call('HMGET', KEYS[1], 'version', 'checkpoint')
if tonumber(head[1] or 0) > tonumber(ARGV[1]) then return tonumber(head[1]) end
local checkpoint = head[2] or ''
if checkpoint ~= ARGV[2] then
  if checkpoint ~= '' and checkpoint == ARGV[4] then return 0 end
  return -1
end

local indexed = {}
for k = 2, #KEYS, 3 do
  redis.call('HLEN', KEYS[k])
  redis.call('ZCARD', KEYS[k + 1])
  indexed[k] = redis.call('HLEN', KEYS[k + 2]) > 0
  for _, use in ipairs({{'HSET', 0}, {'HDEL', 0}, {'ZADD', 1}, {'ZREM', 1}, {'HSET', 2}, {'HDEL', 2}}) do
    if not redis.acl_check_cmd(use[1], KEYS[k + use[2]], '0', '0') then
      return redis.error_reply('NOPERM the user may not run ' .. use[1] .. ' on ' .. KEYS[k + use[2]])
    end
  end
end

redis.call('HSET', KEYS[1], 'version', ARGV[1], 'checkpoint', ARGV[3], 'outbox', ARGV[5])

-- Lua unpacks only a few thousand values at once.
local CHUNK = 1000
local function call(command, key, args, first, last)
  for i = first, last, CHUNK do
    redis.call(command, key, unpack(args, i, math.min(i + CHUNK - 1, last)))
  end
end

local byte, sub = string.byte, string.sub
-- nextEntry iterates over packed entries, from the offset 0.
local function nextEntry(packed, offset)
  local high, low = byte(packed, offset + 1, offset + 2)
  if not low then return nil end
  local last = offset + 2 + high * 256 + low
  return last, sub(packed, offset + 3, last)
end

local ARGV, NONE = ARGV, {}
-- reindex gives each of the records its new entries. They start at ARGV[from], and without from there are none.
local function reindex(k, keys, from)
  local before = indexed[k] and redis.call('HMGET', KEYS[k + 2], unpack(keys)) or NONE
  local added, removed, packedPut, packedDeleted = {}, {}, {}, {}
  local nAdded, nPut = 0, 0
  for i, key in ipairs(keys) do
    local had, has = before[i] or '', from and ARGV[from + i - 1] or ''
    if had ~= has then
      local kept = had == '' and NONE or {}
      for _, entry in nextEntry, had, 0 do kept[entry] = false end
      for _, entry in nextEntry, has, 0 do
        if kept[entry] ~= nil then
          kept[entry] = true
        else
          added[nAdded + 1], added[nAdded + 2], nAdded = '0', entry .. '\0' .. key, nAdded + 2
        end
      end
      for entry, stays in pairs(kept) do
        if not stays then removed[#removed + 1] = entry .. '\0' .. key end
      end
      if has == '' then
        packedDeleted[#packedDeleted + 1] = key
      else
        packedPut[nPut + 1], packedPut[nPut + 2], nPut = key, has, nPut + 2
      end
    end
  end
  call('ZREM', KEYS[k + 1], removed, 1, #removed)
  call('ZADD', KEYS[k + 1], added, 1, nAdded)
  call('HSET', KEYS[k + 2], packedPut, 1, nPut)
  call('HDEL', KEYS[k + 2], packedDeleted, 1, #packedDeleted)
end

-- reindexAll does so for count records, whose keys start at ARGV[at] and lie step apart.
local function reindexAll(k, count, at, step, from)
  if not indexed[k] and not from then return end
  for first = 0, count - 1, CHUNK do
    local keys = {}
    for i = 1, math.min(CHUNK, count - first) do keys[i] = ARGV[at + (first + i - 1) * step] end
    reindex(k, keys, from and from + first)
  end
end

local at = 6
for k = 2, #KEYS, 3 do
  local puts, deletes, packed = tonumber(ARGV[at]), tonumber(ARGV[at + 1]), tonumber(ARGV[at + 2])
  local putsAt = at + 3
  local deletesAt = putsAt + 2 * puts
  local packedAt = deletesAt + deletes
  call('HSET', KEYS[k], ARGV, putsAt, deletesAt - 1)
  call('HDEL', KEYS[k], ARGV, deletesAt, packedAt - 1)
  reindexAll(k, puts, putsAt, 2, packed > 0 and packedAt)
  reindexAll(k, deletes, deletesAt, 1, false)
  at = packedAt + packed
end
return 0
