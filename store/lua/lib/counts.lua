-- Verdicts by kind, reason and customer: see store/counts.py. An hour's key is not among KEYS, but
-- it has their hash tag.

local HOURS_KEPT, HOUR_MS = 90 * 24, 3600000
local MAX_TOTALS, MAX_IN_AN_HOUR = 300, 1000 -- Fields. Beyond them, customers are not named.

local function add_count(key, most, kind, customer, amount)
  local field = kind .. customer
  if customer ~= '' and call('HEXISTS', key, field) == 0 and call('HLEN', key) >= most then
    field = kind .. '(other)'
  end
  call('HINCRBY', key, field, amount)
end

local function add_counts(counts, now)
  for _, counted in ipairs(counts.verdicts) do
    local hour, name, kind, customer, amount = unpack(counted)
    add_count(K.counts, MAX_TOTALS, kind, customer, amount)
    if hour >= math.floor(now / HOUR_MS) - HOURS_KEPT then
      call('ZADD', K.count_hours, 'NX', hour, name)
      add_count(K.counts .. ':' .. name, MAX_IN_AN_HOUR, kind, customer, amount)
    end
  end
  for id, hits in pairs(counts.hits) do
    if call('HEXISTS', K.rules, id) == 1 then call('HINCRBY', K.rule_hits, id, hits) end
  end
end

local function expire_counts(now)
  local last = math.floor(now / HOUR_MS) - HOURS_KEPT - 1
  for _, name in ipairs(call('ZRANGEBYSCORE', K.count_hours, '-inf', last, 'LIMIT', 0, 100)) do
    call('UNLINK', K.counts .. ':' .. name)
    call('ZREM', K.count_hours, name)
  end
end
