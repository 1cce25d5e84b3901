-- Once a server has run short of memory, each thing that grows beside the records is kept within a
-- share of that memory. K.memory then has `fit_to`, the bytes that are shared out.

local SHARES = { -- The share, and about how many bytes an item takes.
  rows = {0.05, 115}, -- For each of the four hashes.
  counts = {0.1, 70},
  campaigns = {0.05, 2000},
  variants = {0.03, 900}, -- For the established ones, and again for the others.
  customers = {0.03, 2500},
  dead_bytes = {0.05, 1},
  early_labels = {0.05, 250},
  history = {0.03, 500},
  released = {0.02, 50},
}

-- Return how many items of this kind may be kept: `usual`, or fewer if memory is short.
local function within_share(kind, usual)
  local fit_to, share, bytes = call('HGET', K.memory, 'fit_to'), unpack(SHARES[kind])
  return fit_to and math.min(usual, math.floor(fit_to * share / bytes)) or usual
end
