#!lua
-- Test whether Redis has memory for new messages. The script does nothing, but Redis refuses to run it
-- whenever it would refuse a message for lack of memory.

return
