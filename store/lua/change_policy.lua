#!lua flags=allow-oom
-- Change values of the policy, or add or remove rules, and record that in the history of policy changes. A
-- call may also change nothing, and only add an event such as an erasure to that history.
--
-- Keys: those of lib/policy.lua, and these hashes:
--   policy: the policy's values
--   rules: each rule's JSON, by id
-- Arguments: `change`, a `store.policy.stored.PolicyChange`
-- Returns: 1, or 0 if there was nothing to change.
-- Guarantee: the change, its lines in the history and the policy's new version are written together. If the
--   call is repeated after a lost reply, it writes nothing.
-- include lib/policy.lua

local change, rule_ids, has_changed = args.change, {}, false

local function put(key, field, value)
  if (call('HGET', key, field) or '') == value then return false end
  if value == '' then call('HDEL', key, field) else call('HSET', key, field, value) end
  has_changed = true
  return true
end

-- A worker that starts with new policy settings copies them to the stored policy. If several
-- workers start with the same new settings, only the first one copies them.
if change.configured and not put(K.policy, 'configured', change.configured) then return 0 end
if change.event then put(K.policy_state, 'event', change.event) end
for _, value in ipairs(change.values) do put(K.policy, value[1], value[2]) end
for _, rule in ipairs(change.rules) do
  local id, json, expires_at = unpack(rule)
  if put(K.rules, id, json) then
    rule_ids[#rule_ids + 1] = id
    if json == '' then
      remove_rule(id)
    elseif expires_at > 0 then
      call('ZADD', K.rule_expiry, expires_at, id)
    else
      call('ZREM', K.rule_expiry, id)
    end
    if change.hits[id] then call('HSET', K.rule_hits, id, change.hits[id]) end
  end
end
if has_changed then note_change(change.by, change.history, rule_ids) end
return has_changed and 1 or 0
