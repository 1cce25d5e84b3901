#!lua
-- Do nothing. Redis refuses this script whenever it would refuse a message for lack of memory.

return
