local MAX_DEAD_FIELDS, MAX_DEAD_BYTES = 2000, 256 * 1024

local function dead_letter(fields, reason)
  fields[#fields + 1] = 'reason'
  fields[#fields + 1] = reason
  local id = call('XADD', K.dead, 'MAXLEN', limit('max_dead_letters'), '*', unpack(fields))
  meter_add(K.dead_meter, (id_parts(id)), size_of(fields))
  count('dead', 1)
end

-- Copy an input entry to the dead letters, with `reason`. A very large entry is cut, and marked `truncated`.
local function refuse(entry_id, reason)
  local entry = call('XRANGE', K.input, entry_id, entry_id)[1]
  local fields, kept, room, is_cut = entry and entry[2] or {}, {}, MAX_DEAD_BYTES, false
  for i = 1, #fields, 2 do
    local name, value = fields[i], fields[i + 1]
    if #kept >= MAX_DEAD_FIELDS or #name > room then
      is_cut = true
    elseif name ~= 'reason' and name ~= 'entry' then
      -- Cut each field's value to half of the bytes that are left in the dead letter, so that a
      -- huge text leaves room for later fields, such as the id and the label.
      local allowed = math.floor(room / 2)
      is_cut = is_cut or #value > allowed
      kept[#kept + 1] = name
      kept[#kept + 1] = string.sub(value, 1, allowed)
      room = math.max(0, room - #name - #kept[#kept])
    end
  end
  if is_cut then
    kept[#kept + 1] = 'truncated'
    kept[#kept + 1] = '1'
  end
  kept[#kept + 1] = 'entry'
  kept[#kept + 1] = entry_id
  dead_letter(kept, reason)
end
