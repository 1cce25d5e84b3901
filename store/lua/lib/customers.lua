-- Helpers that delete idle and surplus customers. Each customer is stored as JSON in the hash K.customers:
-- see store/customers/.

local MAX_CUSTOMERS = 20000
local NOTICE_MS, IDLE_CUSTOMER_MS = 24 * 3600000, 90 * 24 * 3600000

local function drop_customers(names)
  for _, name in ipairs(names) do
    call('HDEL', K.customers, name)
    call('ZREM', K.customer_ranks, name)
    call('ZREM', K.noticed_customers, name)
  end
end

local function trim_customers()
  local excess = call('ZCARD', K.customer_ranks) - within_share('customers', MAX_CUSTOMERS)
  if excess > 0 then drop_customers(call('ZRANGE', K.customer_ranks, 0, math.min(excess, 1000) - 1)) end
end

-- Delete idle customers, and update the metric `customers_needing_attention`. Both measure time by
-- the messages' `sent_at`, which is behind the server's clock when old messages are replayed.
local function expire_customers(now)
  now = now - number_in(K.policy_state, 'lag_ms')
  drop_customers(call('ZRANGEBYSCORE', K.customer_ranks, '-inf', now - IDLE_CUSTOMER_MS, 'LIMIT', 0, 200))
  set_figure('customers_needing_attention', call('ZCOUNT', K.noticed_customers, now - NOTICE_MS + 1, '+inf'))
end
