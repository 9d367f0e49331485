-- For wrk. Each request's id is its input, so each answer can be checked. One in ten is malformed.
local threads = {}
sent, right, wrong, refused, malformed, rejected = 0, 0, 0, 0, 0, 0

function setup(thread)
  table.insert(threads, thread)
end

function request()
  sent = sent + 1
  local value = sent % 1000000
  local body = string.format('{"id":"%d","inputs":[{"name":"x","datatype":"FP32","shape":[1,2],"data":[%d,1]}]}', value, value)
  if sent % 10 == 0 then
    malformed = malformed + 1
    body = body:sub(1, sent % 71)
  end
  return wrk.format("POST", nil, nil, body)
end

function response(status, headers, body)
  local id, product, gain = body:match('"id":"(%d+)".-"data":%[([^,]+),([^%]]+)%]')
  if status == 200 and id and tonumber(product) == id * gain then
    right = right + 1
  elseif status == 503 then
    refused = refused + 1
  elseif status == 400 then
    rejected = rejected + 1
  else
    wrong = wrong + 1
  end
end

function done(summary)
  local errors, thread = summary.errors, threads[1]
  print(string.format('{"right": %d, "wrong": %d, "refused": %d, "malformed": %d, "rejected": %d, "lost": %d}',
    thread:get("right"), thread:get("wrong"), thread:get("refused"), thread:get("malformed"), thread:get("rejected"),
    errors.connect + errors.read + errors.write + errors.timeout))
end
