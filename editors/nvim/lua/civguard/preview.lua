-- Shows a model's patch as a diff, and applies it only when the user says so.

local server = require('civguard.server')

local M = {}

local NAME = 'civguard://patch'

---@type { client: vim.lsp.Client, patch: string, source: integer, buffer: integer }?
local shown

---@param answer table the answer of civguard.fixWithModel
---@return string[]
local function render(answer)
  local diff = vim.text.diff or vim.diff
  local parts = { '# ' .. answer.message:gsub('%c', ' ') .. '\n' }
  for _, file in ipairs(answer.patch.files) do
    if server.present(file.before) then
      local hunks = diff(file.before, file.after, { ctxlen = 3 })
      table.insert(parts, ('--- a/%s\n+++ b/%s\n%s'):format(file.file, file.file, hunks))
    else
      table.insert(parts, 2, ('# It also adds %s.\n'):format(file.file))
    end
  end
  return vim.split(table.concat(parts), '\r?\n', { trimempty = true })
end

local function close()
  if shown then
    vim.api.nvim_buf_delete(shown.buffer, { force = true })
  end
end

---@param client vim.lsp.Client
---@param answer table the answer of civguard.fixWithModel
---@param source integer the buffer in which the patch was asked for
---@param focus boolean false while the user is busy, whose next key must not apply the patch
function M.show(client, answer, source, focus)
  close()
  local lines, buffer = render(answer), vim.api.nvim_create_buf(false, true)
  shown = { client = client, patch = answer.patch.id, source = source, buffer = buffer }
  vim.api.nvim_create_autocmd('BufWipeout', {
    buffer = buffer,
    callback = function()
      shown = nil
    end,
  })
  vim.api.nvim_buf_set_name(buffer, NAME)
  vim.api.nvim_buf_set_lines(buffer, 0, -1, true, lines)
  vim.bo[buffer].modifiable = false
  vim.bo[buffer].bufhidden = 'wipe'
  vim.bo[buffer].filetype = 'diff'
  vim.keymap.set('n', '<CR>', M.apply, { buffer = buffer, desc = 'Apply the patch' })
  vim.keymap.set('n', 'q', M.discard, { buffer = buffer, desc = 'Discard the patch' })

  local height = math.min(#lines + 2, math.floor(vim.o.lines / 2))
  local window = vim.api.nvim_open_win(buffer, focus, { split = 'below', win = -1, height = height })
  vim.wo[window][0].winbar = "The model's patch: <CR> or :Civguard apply, q or :Civguard discard"
end

function M.apply()
  local patch = shown
  if not patch then
    return server.warn('no patch is being previewed.')
  end
  close()
  local params = { command = 'civguard.applyPatch', arguments = { { patch = patch.patch } } }
  local source = vim.api.nvim_buf_is_loaded(patch.source) and patch.source or nil
  -- The server itself says how it went.
  server.request(patch.client, 'workspace/executeCommand', params, source, function() end)
end

M.discard = close

return M
