#!lua flags=allow-oom
-- Store the scores that the current model gives to the messages that review may ask about, replacing the
-- scores stored before. The script may run even when Redis is out of memory, because it writes too little to
-- make the shortage much worse.
--
-- Keys: fresh_scores (a string that holds `blob`)
-- Arguments: `blob`, a JSON object from message id to score

call('SET', K.fresh_scores, blob)
