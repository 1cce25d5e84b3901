local MAX_HISTORY, MAX_CHANGES = 100000, 200

local function remove_rule(id)
  call('HDEL', K.rule_hits, id)
  call('ZREM', K.rule_expiry, id)
  return call('HDEL', K.rules, id) == 1
end

local function add_history(by, lines)
  for _, line in ipairs(lines) do
    call('XADD', K.policy_history, 'MAXLEN', '~', MAX_HISTORY, '*', 'by', by, 'change', line)
  end
end

-- Record a change: add `lines` to the history of policy changes, and give the policy a new version.
-- `rule_ids` names the rules that changed. It is stored with the version, so that workers know which rules to
-- read again.
local function note_change(by, lines, rule_ids)
  add_history(by, lines)
  local version = call('XADD', K.policy_changes, 'MAXLEN', MAX_CHANGES, '*', 'rules', table.concat(rule_ids, ' '))
  call('HSET', K.policy_state, 'version', version)
end

local function expire_rules(now)
  local ids = call('ZRANGEBYSCORE', K.rule_expiry, '-inf', now, 'LIMIT', 0, 1000)
  if #ids == 0 then return end
  local line = #ids .. ' rules expired'
  if #ids == 1 then
    local rule = cjson.decode(call('HGET', K.rules, ids[1]) or '{}')
    line = table.concat({'rule', ids[1], 'expired:', rule.action, rule.kind, rule.value}, ' ')
    if type(rule.customer) == 'string' then line = line .. ' for customer ' .. rule.customer end
  end
  for _, id in ipairs(ids) do remove_rule(id) end
  note_change('the clock', {line}, ids)
end
