-- Helpers that write the results of applying a log entry, such as counts and review questions, once for all
-- workers. In all of them, `publication` is a `store.commit.Publication`.

local MAX_QUESTIONS, MAX_RELEASED = 2000, 100000

-- Return a copy of `columns` without the messages whose ids are in the set `ids`. `columns` is a
-- table of parallel lists, each with one item per message. Only the lists in `names` are copied.
local function without(columns, names, ids)
  local kept = {}
  for _, name in ipairs(names) do kept[name] = {} end
  for i, id in ipairs(columns.ids) do
    if not ids[id] then
      for name, column in pairs(kept) do column[#column + 1] = columns[name][i] end
    end
  end
  return kept
end

-- Remove a log entry's results from a commit, including its verdicts and records, because another worker has
-- already published that entry.
local function drop_publication(changes)
  local theirs, taught = {}, changes.records.taught
  for _, id in ipairs(changes.publication.ids) do theirs[id] = true end
  changes.records = without(changes.records, {'ids', 'assumed', 'new'}, theirs)
  changes.records.taught = taught
  changes.verdicts = without(changes.verdicts, {'ids', 'verdicts', 'scores', 'models', 'reasons', 'campaigns'}, theirs)
  changes.publication, changes.observed = nil, nil
end

-- Return whether this commit would skip over log entries that are still unpublished in Redis. That
-- can happen after a failover: the entries were published, the failover lost those writes, and this
-- worker no longer has the entries' verdicts to write again.
local function skips_unpublished_entries(changes, published)
  local last = changes.publication and changes.publication.position - 1 or changes.figures and changes.cursor[1] or 0
  return last > published and #call('XRANGE', K.log, published + 1, last, 'COUNT', 1) > 0
end

local function write_publication(publication, now)
  if publication.clears_metrics then
    for _, total in ipairs(TOTALS) do call('HSET', K.metrics, total, 0) end
    set_figure('throughput', 0)
    call('DEL', K.history, K.scores, K.counts, K.named_blocks, K.other_blocks, K.questions)
    call('HSET', K.state, 'rate_scored', 0)
  end
  add_totals(publication.totals)
  add_counts(publication.counts, now)
  push_newest(K.questions, publication.questions, MAX_QUESTIONS)
  for _, id in ipairs(publication.released) do call('XADD', K.released, 'MAXLEN', MAX_RELEASED, '*', 'id', id) end
  if publication.has_regraded then append(blob, 1) end
  call('HSET', K.state, 'published', publication.position, 'published_total', publication.total)
end

local function write_figures(figures)
  call('HSET', K.metrics, unpack(figures.defined))
  if #figures.undefined > 0 then call('HDEL', K.metrics, unpack(figures.undefined)) end
  if figures.spread then call('SET', K.scores, figures.spread) end
end
