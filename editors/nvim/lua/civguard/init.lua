-- The subcommands of :Civguard.

local server = require('civguard.server')

local M = {}

---@type table<string, fun(bang: boolean)>
local subcommands = {
  findings = require('civguard.quickfix').open,
  model = require('civguard.model').ask_at_cursor,
  apply = require('civguard.preview').apply,
  discard = require('civguard.preview').discard,
  lens = require('civguard.lenses').choose,
  cancel = require('civguard.progress').cancel,
}

---@param typed string
---@return string[]
function M.complete(typed)
  local names = vim.tbl_filter(function(name)
    return vim.startswith(name, typed)
  end, vim.tbl_keys(subcommands))
  table.sort(names)
  return names
end

---@param name string
---@param bang boolean
function M.run(name, bang)
  if subcommands[name] then
    subcommands[name](bang)
  else
    server.warn(('`%s` is not one of %s.'):format(name, table.concat(M.complete(''), ', ')))
  end
end

return M
