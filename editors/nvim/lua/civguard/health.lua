-- :checkhealth civguard

local health = vim.health
local server = require('civguard.server')

local M = {}

local TIMEOUT_MS = 10000

local function check_binary()
  local command = vim.lsp.config.civguard.cmd
  if type(command) ~= 'table' then
    return health.info('`cmd` is a function, so the binary is not checked.')
  end
  local path = vim.fn.exepath(command[1])
  if path == '' then
    return health.error(('`%s` was not found.'):format(command[1]), {
      "Run `cargo install --locked --path .` in civguard's repository.",
      "Or name the binary: vim.lsp.config('civguard', { cmd = { '/path/to/civguard', 'lsp' } })",
    })
  end
  local run = vim.system({ path, '--version' }, { text = true }):wait(TIMEOUT_MS)
  if run.code == 0 then
    health.ok(('%s (%s)'):format(vim.trim(run.stdout), path))
  else
    health.error(('`%s --version` failed: %s'):format(path, run.stderr))
  end
end

---@param client vim.lsp.Client
local function check_client(client)
  health.start('Server for ' .. (client.root_dir or 'files outside any project'))
  local reply = client:request_sync('workspace/executeCommand', { command = 'civguard.findings' }, TIMEOUT_MS)
  local listing = reply and reply.result
  if not listing then
    return health.error('It does not list its findings.', 'See ' .. vim.lsp.log.get_filename())
  end
  for _, project in ipairs(listing.projects) do
    local policy = vim.uri_to_fname(project.policy)
    local errors = server.policy_errors(project)
    if #errors > 0 then
      health.error(('%s:%d: %s'):format(policy, errors[1].lnum + 1, errors[1].message))
    else
      health.ok(('%s, findings: %d'):format(policy, #project.findings))
    end
  end
  if #listing.projects == 0 then
    health.warn('There is no policy.', 'Run `civguard init`, or the code action on the #include of a library.')
  end
  local model = server.present(listing.model)
  if model then
    health.ok(('Model: %s at %s (not contacted)'):format(model.name, model.baseUrl))
  else
    health.info(listing.modelProblem)
  end
end

function M.check()
  health.start('civguard')
  if vim.fn.has('nvim-0.11') == 0 then
    return health.error('civguard needs Neovim 0.11 or later.')
  end
  check_binary()
  local clients = vim.lsp.get_clients({ name = 'civguard' })
  if #clients == 0 then
    health.warn('No server is running.', "Put vim.lsp.enable('civguard') in your init.lua, and open a C file.")
  end
  vim.iter(clients):each(check_client)
end

return M
