-- What the tests share: waiting, a copy of the example, and a model's endpoint on loopback.

local M = {}

M.repository = vim.fs.normalize(vim.fs.abspath(debug.getinfo(1, 'S').source:sub(2)) .. '/../../../..')

---@generic T
---@param what string
---@param probe fun(): T?
---@return T
function M.wait(what, probe)
  local found
  vim.wait(60000, function()
    found = probe()
    return found and true or false
  end, 10)
  return found or error('timed out waiting for ' .. what, 2)
end

function M.same(actual, expected)
  if not vim.deep_equal(actual, expected) then
    error(('expected %s\ngot %s'):format(vim.inspect(expected), vim.inspect(actual)), 2)
  end
end

---@param text string
---@param part string
function M.has(text, part)
  if not text:find(part, 1, true) then
    error(('%q is not in:\n%s'):format(part, text), 2)
  end
end

---@param buffer? integer
---@return string
function M.text(buffer)
  return table.concat(vim.api.nvim_buf_get_lines(buffer or 0, 0, -1, true), '\n')
end

---@param keys string
function M.press(keys)
  vim.api.nvim_feedkeys(vim.keycode(keys), 'tx', false)
end

--- Makes a copy of the example the current folder. Its name needs escaping in a URI.
function M.enter_example()
  local folder = vim.fn.tempname() .. ' é'
  M.same(vim.system({ 'cp', '-R', M.repository .. '/examples/thumbnail', folder }):wait().code, 0)
  M.same(vim.system({ 'cp', '-R', M.repository .. '/tests/fixtures/logs/.', folder }):wait().code, 0)
  vim.fn.delete(folder .. '/.civguard', 'rf')
  vim.fn.chdir(folder)
end

--- Answers menus with the first item that matches, and records each menu's prompt and titles.
--- Each menu takes the next pattern, until the last.
---@param ... string
---@return string[]
function M.choose(...)
  local menus, patterns = {}, { ... }
  vim.ui.select = function(items, options, on_choice)
    local pattern = patterns[math.min(#menus + 1, #patterns)]
    local titles = vim.tbl_map(options.format_item, items)
    table.insert(menus, options.prompt .. '\n' .. table.concat(titles, '\n'))
    for index, title in ipairs(titles) do
      if title:find(pattern) then
        return on_choice(items[index], index)
      end
    end
    error(pattern .. ' is not in the menu:\n' .. menus[#menus])
  end
  return menus
end

---@class civguard.Call
---@field request string
---@field closed boolean
---@field reply fun(content: string)

--- An OpenAI-compatible endpoint that answers only when the test says so.
---@return string url, civguard.Call[] calls
function M.endpoint()
  local listener, calls = assert(vim.uv.new_tcp()), {}
  listener:bind('127.0.0.1', 0)
  listener:listen(8, function()
    local socket, call = assert(vim.uv.new_tcp()), { request = '', closed = false }
    function call.reply(content)
      local body = vim.json.encode({ choices = { { message = { content = content }, finish_reason = 'stop' } } })
      socket:write(('HTTP/1.1 200 OK\r\nconnection: close\r\ncontent-length: %d\r\n\r\n%s'):format(#body, body))
    end
    listener:accept(socket)
    socket:read_start(function(_, data)
      call.closed, call.request = not data, call.request .. (data or '')
      local length, body = call.request:lower():match('content%-length: (%d+).-\r\n\r\n(.*)')
      if data and length and #body >= tonumber(length) then
        table.insert(calls, call)
      end
    end)
  end)
  return ('http://127.0.0.1:%d/v1'):format(listener:getsockname().port), calls
end

return M
