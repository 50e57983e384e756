-- Shows a job's result in one window, where Neovim would split off another each time.

local M = {}

---@type integer?
local window

---@type lsp.Handler
function M.on_show(err, params, context)
  if params.takeFocus ~= false then
    return vim.lsp.handlers['window/showDocument'](err, params, context)
  end
  local buffer = vim.uri_to_bufnr(params.uri)
  vim.fn.bufload(buffer)
  vim.bo[buffer].modifiable = false
  vim.b[buffer].civguard_page = true
  vim.keymap.set('n', 'q', '<Cmd>close<CR>', { buffer = buffer, desc = 'Close the result' })
  if window and vim.api.nvim_win_is_valid(window) and vim.b[vim.api.nvim_win_get_buf(window)].civguard_page then
    vim.api.nvim_win_set_buf(window, buffer)
  else
    window = vim.api.nvim_open_win(buffer, false, { split = 'below', win = -1 })
  end
  return { success = true }
end

return M
