-- The server's configuration, for vim.lsp.enable('civguard').

local POLICY = 'civguard.toml'

--- The server also runs where there is no policy yet.
---@param file string
---@return string?
local function root_of(file)
  local cwd = vim.fn.getcwd()
  return vim.fs.root(file, POLICY) or vim.fs.root(file, '.git') or (vim.fs.relpath(cwd, file) and cwd)
end

---@param file string
---@return boolean
local function is_policy(file)
  local settings = vim.lsp.config.civguard.settings or {}
  local named = (settings.civguard or settings).policy
  return vim.fs.basename(file) == POLICY or (type(named) == 'string' and vim.fs.basename(file) == vim.fs.basename(named))
end

---@type vim.lsp.Config
return {
  cmd = { 'civguard', 'lsp' },
  -- Neovim calls a .h file cpp.
  filetypes = { 'c', 'cpp', 'toml' },
  root_dir = function(buffer, start)
    local file = vim.api.nvim_buf_get_name(buffer)
    if file ~= '' and (vim.bo[buffer].filetype ~= 'toml' or is_policy(file)) then
      start(root_of(file))
    end
  end,
  capabilities = {
    workspace = {
      -- Without `create` the server writes the oracles' header itself. Neovim would leave it empty
      -- on disk, with its text in a hidden buffer.
      workspaceEdit = { documentChanges = true, resourceOperations = { 'rename', 'delete' } },
      codeLens = { refreshSupport = true },
    },
  },
  commands = {
    ['civguard.fixWithModel'] = function(command, context)
      require('civguard.model').ask(assert(vim.lsp.get_client_by_id(context.client_id)), command, context.bufnr)
    end,
  },
  handlers = {
    ['window/showDocument'] = function(...)
      return require('civguard.page').on_show(...)
    end,
    ['workspace/codeLens/refresh'] = function(...)
      return require('civguard.lenses').on_refresh(...)
    end,
  },
}
