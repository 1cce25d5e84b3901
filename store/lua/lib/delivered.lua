-- If a verdict does not come in time, a gateway delivers the message anyway and adds its id to K.delivered.
-- These helpers set `was_delivered` in the message's record, once the workers have finished all the input
-- that came before the id was added. If the verdict was `spam`, they also add the message to its hour's count
-- of spam that was delivered.

local MARKED_AT_ONCE = 3000

local function mark_delivered(id, json, record)
  call('HSET', K.records, id, string.sub(json, 1, -2) .. ',"was_delivered":true}')
  if record.verdict ~= 'spam' then return end
  local hour = math.floor(math.min(record.sent_at or math.huge, (id_parts(record.entry))) / HOUR_MS)
  local name = call('ZRANGEBYSCORE', K.count_hours, hour, hour)[1]
  if not name then return end
  local key, kind = K.counts .. ':' .. name, 'spam|' .. (record.reason or '') .. '|'
  local customer = string.match(record.customer or '', '^' .. string.rep('[^\128-\191][\128-\191]*', CUSTOMER_LENGTH))
  local field = kind .. (customer or record.customer or '')
  call('HINCRBY', key .. DELIVERED, call('HEXISTS', key, field) == 1 and field or kind .. OTHER, 1)
end

local function mark_all_delivered()
  if call('EXISTS', K.delivered) == 0 then return end
  local waiting = first_unsettled()
  local before = waiting and '(' .. string.match(waiting, '%d+') or '+inf'
  for _, id in ipairs(call('ZRANGEBYSCORE', K.delivered, '-inf', before, 'LIMIT', 0, MARKED_AT_ONCE)) do
    local json = call('HGET', K.records, id)
    local record = cjson.decode(json or '{}')
    if record.verdict and not record.was_delivered then mark_delivered(id, json, record) end
    -- Take the id off the list of delivered messages that wait to be marked, unless the message has
    -- a record but no verdict yet. That happens briefly to a labelled message, whose input entry is
    -- finished just before its verdict is published. A later call marks such a message.
    if record.verdict or not record.text or record.is_report then call('ZREM', K.delivered, id) end
  end
end
