-- Prints the start and duration, in microseconds, of each request that took at
-- least args[1] of them. Each of wrk's threads must have one connection.
local ffi = require("ffi")
ffi.cdef [[
  typedef struct { long seconds, microseconds; } timeval;
  int gettimeofday(timeval *now, void *zone);
]]
local clock = ffi.new("timeval")
local threshold, text, sent

local function now()
  ffi.C.gettimeofday(clock, nil)
  return tonumber(clock.seconds) * 1e6 + tonumber(clock.microseconds)
end

function init(args)
  threshold, text = tonumber(args[1]), wrk.format()
end

function request()
  sent = now()
  return text
end

function response(status)
  local took = now() - sent
  if took >= threshold then
    io.write(string.format("slow %.0f %.0f %d\n", sent, took, status))
  end
end
