#!lua flags=allow-oom
-- Replace the fresh scores. They are few, so a worker may write them when memory is full.
--
-- Keys: fresh_scores
-- Arguments: none. The blob is their JSON.

call('SET', K.fresh_scores, blob)
