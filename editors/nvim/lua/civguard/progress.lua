-- Shows what the server is working on, which Neovim leaves to plugins, and cancels it.

local server = require('civguard.server')

local M = {}

---@type table<string, { client: vim.lsp.Client, token: lsp.ProgressToken }>
local cancellable = {}

---@param client vim.lsp.Client
---@param params lsp.ProgressParams
function M.show(client, params)
  local step, key = params.value, client.id .. ' ' .. params.token
  if step.kind == 'end' or step.cancellable == false then
    cancellable[key] = nil
  elseif step.cancellable then
    cancellable[key] = { client = client, token = params.token }
  end
  if vim.g.civguard_progress == false then
    return
  end
  local message, percentage = server.present(step.message), server.present(step.percentage)
  local text = table.concat({
    'civguard: ' .. (step.title or ''),
    percentage and (' %d%%'):format(percentage) or '',
    message and ', ' .. message or '',
    cancellable[key] and ' (:Civguard cancel)' or '',
  })
  if step.kind == 'end' then
    text = message or ''
  end
  -- More than one line would stop the user's typing with a "Press ENTER" prompt.
  vim.api.nvim_echo({ { vim.fn.strcharpart(text:gsub('%c', ' '), 0, vim.v.echospace) } }, false, {})
end

function M.cancel()
  if not next(cancellable) then
    return server.warn('there is nothing to cancel.')
  end
  for _, work in pairs(cancellable) do
    work.client:notify('window/workDoneProgress/cancel', { token = work.token })
  end
  cancellable = {}
end

return M
