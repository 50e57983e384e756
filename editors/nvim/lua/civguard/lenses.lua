-- Shows and runs the server's code lenses. Neovim 0.12 keeps them current itself, and 0.11 has to be told.

local server = require('civguard.server')

local M = {}

local automatic = vim.lsp.codelens.enable ~= nil

---@param client vim.lsp.Client
---@return boolean
local function is_wanted(client)
  return vim.g.civguard_lenses ~= false and client:supports_method('textDocument/codeLens')
end

---@param client vim.lsp.Client
---@param buffer integer
function M.attach(client, buffer)
  if not is_wanted(client) then
    return
  elseif automatic then
    return vim.lsp.codelens.enable(true, { bufnr = buffer })
  end
  local function refresh()
    vim.lsp.codelens.refresh({ bufnr = buffer })
  end
  local group = vim.api.nvim_create_augroup('civguard.lenses.' .. buffer, {})
  vim.api.nvim_create_autocmd({ 'TextChanged', 'InsertLeave' }, { group = group, buffer = buffer, callback = refresh })
  refresh()
end

---@type lsp.Handler
function M.on_refresh(err, result, context)
  if automatic then
    return vim.lsp.handlers['workspace/codeLens/refresh'](err, result, context)
  end
  local client = vim.lsp.get_client_by_id(context.client_id)
  for buffer in pairs(client and is_wanted(client) and client.attached_buffers or {}) do
    vim.lsp.codelens.refresh({ bufnr = buffer })
  end
  return vim.NIL
end

--- Runs the lens on the cursor's line. If it has none, offers those of the whole buffer.
function M.choose()
  local buffer, line = vim.api.nvim_get_current_buf(), vim.fn.line('.') - 1
  for _, client in ipairs(server.clients(buffer)) do
    local function offer(lenses)
      local here, all = {}, {}
      for _, lens in ipairs(lenses or {}) do
        local title = ('%s (line %d)'):format(lens.command.title, lens.range.start.line + 1)
        table.insert(all, { title = title, command = lens.command })
        if lens.range.start.line == line then
          table.insert(here, all[#all])
        end
      end
      if #all == 0 then
        return server.warn('this buffer has no code lens.')
      end
      server.pick(#here > 0 and here or all, 'Which code lens?', function(lens)
        client:exec_cmd(lens.command, { bufnr = buffer })
      end)
    end
    if client:supports_method('textDocument/codeLens') then
      local params = { textDocument = vim.lsp.util.make_text_document_params(buffer) }
      server.request(client, 'textDocument/codeLens', params, buffer, offer)
    else
      offer({})
    end
  end
end

return M
