-- Asks the model for a patch, which goes to the preview and not yet into the buffer.

local preview = require('civguard.preview')
local server = require('civguard.server')

local M = {}

--- Differs between two moments if the user has done anything.
---@return table
local function activity()
  local api = vim.api
  return { api.nvim_get_current_win(), api.nvim_win_get_cursor(0), api.nvim_get_mode().mode, vim.b.changedtick }
end

---@param client vim.lsp.Client
---@param command lsp.Command
---@param buffer integer
function M.ask(client, command, buffer)
  local argument = vim.tbl_extend('force', command.arguments[1], { preview = true })
  local params = { command = command.command, arguments = { argument } }
  local before = activity()
  server.request(client, 'workspace/executeCommand', params, buffer, function(answer)
    if server.present(answer.patch) then
      preview.show(client, answer, buffer, vim.deep_equal(before, activity()))
    else
      server.warn(answer.message)
    end
  end)
end

function M.ask_at_cursor()
  local buffer = vim.api.nvim_get_current_buf()
  for _, client in ipairs(server.clients(buffer)) do
    local params = vim.lsp.util.make_range_params(0, client.offset_encoding) --[[@as lsp.CodeActionParams]]
    params.context = { diagnostics = {} }
    server.request(client, 'textDocument/codeAction', params, buffer, function(actions)
      actions = vim.tbl_filter(function(action)
        return vim.tbl_get(action, 'command', 'command') == 'civguard.fixWithModel'
      end, actions or {})
      if #actions == 0 then
        return server.warn('this line has no open finding.')
      end
      server.pick(actions, 'Which finding?', function(action)
        M.ask(client, action.command, buffer)
      end)
    end)
  end
end

return M
