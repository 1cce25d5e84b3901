local MAX_UNSURE = 1000

-- Each verdict is {id, verdict, score, model, reason or ''}.
local function publish_verdicts(verdicts)
  local unsure = {}
  for _, v in ipairs(verdicts) do
    if v[5] == '' then
      call('XADD', K.verdicts, '*', 'id', v[1], 'verdict', v[2], 'score', v[3], 'model', v[4])
    else
      call('XADD', K.verdicts, '*',
        'id', v[1], 'verdict', v[2], 'score', v[3], 'model', v[4], 'reason', v[5])
    end
    if v[2] == 'unsure' then unsure[#unsure + 1] = v[1] end
  end
  if #unsure > 0 then
    call('LPUSH', K.unsure, unpack(unsure))
    call('LTRIM', K.unsure, 0, MAX_UNSURE - 1)
  end
  count('scored', #verdicts)
end
