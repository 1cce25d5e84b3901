#!lua flags=allow-oom
-- Write back the traffic counts and notices of some customers, which the caller has read and changed.
--
-- Keys: customers (each customer's JSON), customer_ranks (the order in which surplus customers are deleted),
--   noticed_customers (the customers with an undismissed notice), metrics, policy_state, policy_history
-- Arguments:
--   `swaps`: a `store.customers.stored.Swap` for each customer, with its new JSON and a hash of the JSON that
--     the caller read
--   `history`: an optional {author, line} to add to the history of policy changes, if any customer changes
-- Returns: the names of the customers that were not stored.
-- Guarantee: a customer is stored only if nobody has changed it since the caller read it. So a worker never
--   overwrites another worker's counts, or an operator's dismissal of a notice.
-- include lib/basics.lua
-- include lib/shares.lua
-- include lib/policy.lua
-- include lib/customers.lua

local refused, has_changed = {}, false
for _, swap in ipairs(args.swaps) do
  local name, old_sha1, new, rank, noticed_at = unpack(swap)
  local old = call('HGET', K.customers, name) or ''
  if redis.sha1hex(old) ~= old_sha1 then
    refused[#refused + 1] = name
  elseif new ~= old then
    has_changed = true
    call('HSET', K.customers, name, new)
    call('ZADD', K.customer_ranks, rank, name)
    if noticed_at > 0 then
      call('ZADD', K.noticed_customers, noticed_at, name)
    else
      call('ZREM', K.noticed_customers, name)
    end
  end
end
if args.history and has_changed then add_history(args.history[1], {args.history[2]}) end
trim_customers()
expire_customers(now_ms())
return refused
