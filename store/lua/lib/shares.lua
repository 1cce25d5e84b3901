-- Once Redis has run short of memory, each kind of data that can grow, other than the records, is limited to
-- a fixed share of the memory. The field `fit_to` of K.memory then holds the bytes that the shares are
-- fractions of.

-- `SHARES` gives two numbers for each kind of data: the fraction of memory that it may use, and the
-- approximate bytes of one item.
local SHARES = {
  -- The share for `rows` applies separately to each of the four hashes that remember the rows of files.
  rows = {0.05, 115},
  counts = {0.1, 70},
  campaigns = {0.05, 2000},
  -- The established variants get this share, and the other variants get a second share of the same size.
  variants = {0.03, 900},
  customers = {0.03, 2500},
  dead_bytes = {0.05, 1},
  early_labels = {0.05, 250},
  history = {0.03, 500},
  released = {0.02, 50},
}

-- Return how many items of this kind of data may be kept: the normal limit `usual`, or fewer if Redis is
-- short of memory.
local function within_share(kind, usual)
  local fit_to, share, bytes = call('HGET', K.memory, 'fit_to'), unpack(SHARES[kind])
  return fit_to and math.min(usual, math.floor(fit_to * share / bytes)) or usual
end
