-- Findings in the quickfix list.

local server = require('civguard.server')

local M = {}

local TITLE = 'civguard'
--- The statuses that are left open, and their types in the list.
local TYPES = { open = 'E', contained = 'W', guarded = 'N' }

---@param client vim.lsp.Client
---@param finding table
---@return vim.quickfix.entry
local function entry(client, finding)
  local site = server.present(finding.locations.site)
  local item = site and vim.lsp.util.locations_to_items({ site }, client.offset_encoding)[1] or {}
  local unconfirmed = finding.status == 'open' and finding.evidence == 'static'
  item.type = unconfirmed and 'W' or TYPES[finding.status] or 'I'
  item.text = (finding.status == 'open' and '' or ('[%s] '):format(finding.status)) .. finding.message
  if not site then
    item.text = ('%s (%s)'):format(item.text, table.concat(finding.origins, ', '))
  end
  return item
end

--- A policy that cannot be read has no findings, which must not look like a clean project.
---@param client vim.lsp.Client
---@param project table
---@param all boolean
---@return vim.quickfix.entry[]
local function entries(client, project, all)
  local items = vim.diagnostic.toqflist(server.policy_errors(project))
  for _, finding in ipairs(project.findings) do
    if all or TYPES[finding.status] then
      table.insert(items, entry(client, finding))
    end
  end
  return items
end

---@param items vim.quickfix.entry[]
local function show(items)
  local function key(item)
    return ('%s\0%09d%09d%s'):format(item.filename or item.bufnr and '' or '\255', item.lnum or 0, item.col or 0, item.text)
  end
  table.sort(items, function(one, other)
    return key(one) < key(other)
  end)
  -- Asking again replaces our list, and does not push the user's others out of the history.
  local action = vim.fn.getqflist({ title = 0 }).title == TITLE and 'r' or ' '
  vim.fn.setqflist({}, action, { title = TITLE, items = items })
  if #items > 0 then
    vim.cmd('botright copen')
  else
    vim.notify('civguard: no finding is left open.')
  end
end

---@param all boolean also list the findings that are not left open
function M.open(all)
  local clients = server.clients()
  local waiting, items, roots = #clients, {}, {}
  for _, client in ipairs(clients) do
    server.request(client, 'workspace/executeCommand', { command = 'civguard.findings' }, nil, function(listing)
      for _, project in ipairs(listing.projects) do
        if not roots[project.root] then
          vim.list_extend(items, entries(client, project, all))
        end
        roots[project.root] = true
      end
      waiting = waiting - 1
      if waiting == 0 and next(roots) then
        show(items)
      elseif waiting == 0 then
        server.warn('no civguard.toml was found. A code action on the #include of a library writes one.')
      end
    end)
  end
end

return M
