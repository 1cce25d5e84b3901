#!lua flags=allow-oom
-- Replace the current model's scores for the messages that review may ask about. The data is small, so this
-- also runs when Redis is out of memory.
--
-- Keys: fresh_scores
-- Arguments: `blob`, a JSON object from message id to score

call('SET', K.fresh_scores, blob)
