-- Limit each kind of growing data, such as campaigns or dead letters, to a fixed fraction of
-- Redis's memory. The limits apply only once Redis has run short of memory, and do not cover the
-- records. The field `fit_to` of K.memory holds the memory size, in bytes, to take fractions of.

-- `SHARES` gives two numbers for each kind of data: the fraction of memory that it may use, and the
-- approximate bytes of one item.
local SHARES = {
  -- Four hashes remember the rows of files, and each of them may use this fraction of memory.
  rows = {0.05, 115},
  counts = {0.1, 70},
  campaigns = {0.05, 2000},
  -- Established variants may use this fraction of memory, and the other variants as much again.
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
