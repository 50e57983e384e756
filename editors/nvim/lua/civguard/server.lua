-- Finds the running servers, and talks to them.

local M = {}

---@param message string
function M.warn(message)
  vim.notify('civguard: ' .. message, vim.log.levels.WARN)
end

--- JSON's null can arrive as vim.NIL, which counts as true.
---@generic T
---@param value T
---@return T?
function M.present(value)
  return value ~= vim.NIL and value or nil
end

--- The clients of a buffer, or all. Says what to do if there is none.
---@param buffer? integer
---@return vim.lsp.Client[]
function M.clients(buffer)
  local clients = vim.lsp.get_clients({ name = 'civguard', bufnr = buffer })
  if #clients == 0 then
    M.warn('no server is running here. Open a C file, or see :checkhealth civguard.')
  end
  return clients
end

---@param project { policy: string }
---@return vim.Diagnostic[]
function M.policy_errors(project)
  return vim.diagnostic.get(vim.uri_to_bufnr(project.policy), { severity = vim.diagnostic.severity.ERROR })
end

--- Sends a request, and reports its failure.
---@param client vim.lsp.Client
---@param method string
---@param params table
---@param buffer? integer whose pending changes are sent first
---@param on_answer fun(answer: any)
function M.request(client, method, params, buffer, on_answer)
  local sent = client:request(method, params, function(err, answer)
    -- Opening or editing a file overtakes a request, and the list of findings is still wanted.
    if err and err.code == vim.lsp.protocol.ErrorCodes.ContentModified and params.command == 'civguard.findings' then
      M.request(client, method, params, buffer, on_answer)
    elseif err then
      M.warn(err.message)
    else
      on_answer(M.present(answer))
    end
  end, buffer)
  if not sent then
    M.warn('the server has stopped.')
  end
end

--- Calls back with the only item, or with the one that the user picks.
---@generic T: { title: string }
---@param items T[]
---@param prompt string
---@param on_choice fun(item: T)
function M.pick(items, prompt, on_choice)
  if #items == 1 then
    return on_choice(items[1])
  end
  local function format_item(item)
    return item.title
  end
  vim.ui.select(items, { prompt = prompt, format_item = format_item }, function(item)
    if item then
      on_choice(item)
    end
  end)
end

return M
