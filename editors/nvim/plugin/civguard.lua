-- Defines :Civguard, and hooks into the LSP client. The rest is loaded when it is needed.

if vim.g.loaded_civguard then
  return
end
vim.g.loaded_civguard = true

if vim.fn.has('nvim-0.11') == 0 then
  vim.notify('civguard needs Neovim 0.11 or later.', vim.log.levels.WARN)
  return
end

vim.api.nvim_create_user_command('Civguard', function(call)
  require('civguard').run(call.args ~= '' and call.args or 'findings', call.bang)
end, {
  nargs = '?',
  bang = true,
  bar = true,
  complete = function(typed)
    return require('civguard').complete(typed)
  end,
  desc = 'List and fix compartment interface vulnerabilities',
})

local group = vim.api.nvim_create_augroup('civguard', {})

--- Autocommands, because a user's own `on_attach` would replace ours.
---@param event string
---@param callback fun(client: vim.lsp.Client, event: table)
local function on(event, callback)
  vim.api.nvim_create_autocmd(event, {
    group = group,
    callback = function(fired)
      local client = vim.lsp.get_client_by_id(fired.data.client_id)
      if client and client.name == 'civguard' then
        callback(client, fired)
      end
    end,
  })
end

on('LspAttach', function(client, event)
  require('civguard.lenses').attach(client, event.buf)
end)
on('LspProgress', function(client, event)
  require('civguard.progress').show(client, event.data.params)
end)
