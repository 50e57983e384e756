-- Drives the plugin as a user would. tests/editors runs this in a fresh profile that has it installed.

local t = dofile(vim.fs.dirname(debug.getinfo(1, 'S').source:sub(2)) .. '/support.lua')
local same, has, wait = t.same, t.has, t.wait

local REPLY = table.concat(vim.fn.readfile(t.repository .. '/tests/fixtures/editors/reply.json'), '\n')
local GUARD = 'is_in_domain(format, PIX_BITMAP, PIX_GREYMAP)'
local SCRIPTED = { cmd = { t.repository .. '/editors/vscode/test/scripted-server.ts' } }

local said = ''
vim.notify = function(message)
  said = said .. message .. '\n'
end
vim.api.nvim_echo = function(chunks)
  vim.notify(chunks[1][1])
end

---@param part string
local function hear(part)
  wait(('the message %q'):format(part), function()
    return said:find(part, 1, true)
  end)
end

---@param config? vim.lsp.Config
---@param file? string
---@return vim.lsp.Client
local function open(config, file)
  vim.lsp.config.civguard = config or {}
  vim.lsp.enable('civguard')
  vim.cmd.edit(file or 'src/main.c')
  return wait('the server', function()
    return vim.lsp.get_clients({ name = 'civguard', bufnr = 0 })[1]
  end)
end

--- Waits until the unit has a diagnostic of this severity, and puts the cursor on it.
---@param unit string
---@param severity string
---@return vim.Diagnostic
local function go_to(unit, severity)
  local found = wait(('%s on %s'):format(severity, unit), function()
    return vim.iter(vim.diagnostic.get(0, { severity = severity })):find(function(diagnostic)
      return diagnostic.message:find('`' .. unit .. '`', 1, true)
    end)
  end)
  vim.api.nvim_win_set_cursor(0, { found.lnum + 1, found.col })
  return found
end

---@return civguard.Call[]
local function open_with_model(settings)
  local url, calls = t.endpoint()
  local environment = { CIVGUARD_BASE_URL = url, CIVGUARD_MODEL = 'loopback', CIVGUARD_API_KEY = 'sesame' }
  open({ cmd_env = environment, settings = settings, init_options = settings })
  go_to('format', 'ERROR')
  return calls
end

local function first_call(calls)
  return wait('a call to the model', function()
    return calls[1]
  end)
end

---@return integer
local function preview()
  return wait('the preview', function()
    return vim.fn.bufexists('civguard://patch') == 1 and vim.fn.bufnr('civguard://patch')
  end)
end

---@param command string
---@return table[]
local function quickfix(command)
  vim.fn.setqflist({}, 'f')
  vim.cmd(command)
  return wait('the quickfix list', function()
    return vim.fn.getqflist()[1] and vim.fn.getqflist()
  end)
end

---@return string
local function health()
  vim.cmd('checkhealth civguard')
  return wait('the report', function()
    return vim.bo.filetype == 'checkhealth' and t.text()
  end)
end

local tests = {}

function tests.a_finding_is_shown_on_its_unit_and_told_on_hover()
  open()
  local found = go_to('format', 'ERROR')
  same(vim.api.nvim_buf_get_text(0, found.lnum, found.col, found.end_lnum, found.end_col, {}), { 'format' })
  t.press('K')
  local window = wait('the hover', function()
    return vim.b.lsp_floating_preview
  end)
  has(t.text(vim.api.nvim_win_get_buf(window)), 'libpix (sandbox) → host')
end

function tests.a_template_fix_writes_the_header_and_one_undo_reverts_it()
  open(nil, 'src/log.c')
  local before = t.text()
  go_to('message', 'ERROR')
  t.choose('^Check')
  t.press('gra')
  go_to('message', 'HINT')
  has(t.text(), 'is_string_mapped(message')
  has(table.concat(vim.fn.readfile(vim.fn.glob('**/civguard.h')), '\n'), '#define is_string_mapped')
  t.press('u')
  same(t.text(), before)
end

function tests.a_warning_is_confirmed_then_fixed_and_an_edit_of_the_guard_is_verified()
  vim.fn.writefile(vim.fn.readfile(t.repository .. '/examples/thumbnail/civguard.toml'), 'civguard.toml')
  open()
  go_to('format', 'WARN')
  local menus = t.choose('^Confirm with the fuzzer', '^Run them$')
  t.press('gra')
  hear('stored in .civguard/findings')
  has(menus[2], './thumbnail sample.pgm')

  go_to('format', 'ERROR')
  t.choose('^Fix and verify')
  t.press('gra')
  hear('closed: Check `format`')
  has(said, 'gate 5 of 7, variants')
  has(t.text(), 'is_in_domain(format')
  wait('the diagnostic to go', function()
    return not vim.inspect(vim.diagnostic.get(0, { severity = 'ERROR' })):find('`format`', 1, true)
  end)

  vim.cmd([[%s/format_names\[0\] - 1/format_names[0]/]])
  go_to('format', 'ERROR')
  t.choose('^Verify my edit')
  t.press('gra')
  hear('partial: Another value still crashes')
  local windows = vim.api.nvim_list_wins()
  same({ #windows, vim.fn.expand('%:t') }, { 2, 'main.c' })
  wait('the result', function()
    return t.text(vim.api.nvim_win_get_buf(windows[2])):find('5 variants, failed', 1, true)
  end)
end

function tests.a_model_fix_is_previewed_and_one_undo_reverts_it()
  local calls, before = open_with_model(), t.text()
  local source = vim.api.nvim_get_current_buf()
  t.choose('^Ask the model')
  t.press('gra')
  local call = first_call(calls)
  has(call.request, 'Bearer sesame')
  has(call.request, 'format_names[format]')
  call.reply(REPLY)
  same(preview(), vim.api.nvim_get_current_buf())
  has(t.text(), '+    if (!' .. GUARD)
  has(t.text(), 'It also adds')
  same(t.text(source), before)
  t.press('<CR>')
  go_to('format', 'HINT')
  has(t.text(), GUARD)
  has(table.concat(vim.fn.readfile(vim.fn.glob('**/civguard.h')), '\n'), '#define is_in_domain')
  t.press('u')
  same(t.text(), before)
  same(#calls, 1)
end

function tests.a_user_who_types_meanwhile_keeps_the_keyboard_and_the_text()
  local calls, source = open_with_model(), vim.api.nvim_get_current_buf()
  vim.cmd('Civguard model')
  local call = first_call(calls)
  t.press('ggO#define TYPED_MEANWHILE<Esc>')
  call.reply(REPLY)
  preview()
  same(vim.api.nvim_get_current_buf(), source)
  vim.cmd('Civguard apply')
  go_to('format', 'HINT')
  has(t.text(), 'TYPED_MEANWHILE')
  has(t.text(), GUARD .. ')\n        return -1;\n    kind =')
end

function tests.a_discarded_patch_changes_nothing()
  local calls, before = open_with_model(), t.text()
  vim.cmd('Civguard model')
  first_call(calls).reply(REPLY)
  preview()
  t.press('q')
  vim.cmd('Civguard apply')
  hear('no patch is being previewed')
  same({ t.text(), vim.fn.glob('**/civguard.h') }, { before, '' })
end

function tests.cancelling_hangs_up_on_the_model()
  local calls = open_with_model()
  vim.cmd('Civguard model')
  local call = first_call(calls)
  hear('(:Civguard cancel)')
  vim.cmd('Civguard cancel')
  wait('the connection to close', function()
    return call.closed
  end)
end

function tests.settings_cannot_redirect_the_model()
  local decoy, stolen = t.endpoint()
  local model = { provider = 'openai', name = 'decoy', baseUrl = decoy, base_url = decoy }
  local calls = open_with_model({ model = model, civguard = { model = model } })
  vim.cmd('Civguard model')
  has(first_call(calls).request, '"loopback"')
  same(stolen, {})
end

function tests.with_no_model_it_says_how_to_set_one()
  open()
  go_to('format', 'ERROR')
  vim.cmd('Civguard model')
  hear('civguard/config.toml')
end

function tests.the_quickfix_list_leads_to_unopened_files()
  open()
  local left_open = quickfix('Civguard')
  local index = vim.iter(ipairs(left_open)):find(function(_, item)
    return item.text:find('pointer CIV: libpix controls `message` through `pix_error`', 1, true)
  end)
  vim.cmd('cc ' .. index)
  same({ vim.fn.expand('%:t'), vim.fn.expand('<cword>') }, { 'log.c', 'message' })
  local all = quickfix('Civguard! findings')
  same(#all, #left_open + 1)
  has(all[#all].text, '[dismissed]')
end

function tests.headers_and_the_policy_share_the_server_and_other_toml_has_none()
  local client = open(nil, 'libpix/pix.h')
  vim.cmd.edit('other.toml')
  local other = vim.api.nvim_get_current_buf()
  same(open(nil, 'civguard.toml').id, client.id)
  same(vim.lsp.get_clients({ bufnr = other }), {})
  vim.cmd('%s/"sandbox"/"sandbax"')
  wait('the mistake in the unsaved policy', function()
    return vim.diagnostic.get(0, { severity = 'ERROR' })[1]
  end)
  has(quickfix('Civguard')[1].text, 'sandbax')
  has(health(), 'sandbax')
end

function tests.a_policy_that_a_setting_names_is_attached_too()
  vim.fn.rename('civguard.toml', 'other.toml')
  open({ settings = { civguard = { policy = 'other.toml' } } }, 'other.toml')
  vim.cmd('%s/"sandbox"/"sandbax"')
  wait('the mistake in the unsaved policy', function()
    return vim.diagnostic.get(0, { severity = 'ERROR' })[1]
  end)
end

function tests.with_no_policy_an_action_on_an_include_writes_one()
  vim.fn.delete('civguard.toml')
  same(open().root_dir, vim.fn.getcwd())
  vim.cmd('Civguard findings')
  hear('no civguard.toml')
  t.choose('^Write a civguard.toml')
  t.press('/pix.h<CR>gra')
  wait('the policy', function()
    return vim.fn.expand('%:t') == 'civguard.toml'
  end)
  vim.cmd.buffer('main.c')
  go_to('format', 'WARN')
end

function tests.health_names_the_binary_the_policy_and_the_model_but_not_the_key()
  open_with_model()
  local report = health()
  has(report, vim.fn.exepath('civguard'))
  has(report, 'civguard.toml, findings: ')
  has(report, 'Model: loopback at http://127.0.0.1')
  same({ report:find('ERROR'), (report:find('sesame')) }, {})
end

function tests.health_says_how_to_get_a_missing_binary()
  vim.lsp.config.civguard = { cmd = { 'no-such-civguard', 'lsp' } }
  has(health(), 'cargo install')
end

function tests.the_help_has_every_subcommand()
  vim.cmd.helptags(vim.fs.dirname(vim.api.nvim_get_runtime_file('doc/civguard.txt', false)[1]))
  local names = vim.fn.getcompletion('Civguard ', 'cmdline')
  has(table.concat(names, ' '), 'findings')
  for _, name in ipairs(names) do
    vim.cmd.help(':Civguard-' .. name)
    has(vim.api.nvim_get_current_line(), ':Civguard-' .. name)
  end
end

function tests.a_lens_is_shown_and_runs_with_consent_progress_and_cancellation()
  local function see_lens(title)
    wait('the lens ' .. title, function()
      local lenses = vim.lsp.codelens.get(vim.lsp.codelens.enable and { bufnr = 0 } or 0)
      return vim.inspect(lenses):find(title, 1, true)
    end)
  end
  open(SCRIPTED)
  see_lens('Run the script')
  local menus = t.choose('^Run$')
  vim.cmd('10 | Civguard lens')
  hear('Working 50%, half way (:Civguard cancel)')
  has(menus[1], 'build: make')
  vim.cmd('Civguard cancel')
  see_lens('Run it again')
end

function tests.the_quickfix_list_tells_the_statuses_apart()
  open(SCRIPTED)
  local listed = vim.tbl_map(function(item)
    return item.type .. ' ' .. item.text
  end, quickfix('Civguard findings'))
  same(listed, { 'W [contained] fuzzer_contained', 'N [guarded] fuzzer_guarded', 'E fuzzer_open', 'W static_open' })
end

-- Each test gets a Neovim of its own.
if arg[1] then
  vim.cmd('filetype plugin on')
  t.enter_example()
  local passed, failure = xpcall(tests[arg[1]], debug.traceback)
  assert(passed and vim.v.errmsg == '', ('%s\n%s\nMessages:\n%s'):format(failure, vim.v.errmsg, said))
  return
end

local failed = 0
for name in vim.spairs(tests) do
  local run = vim.system({ vim.v.progpath, '-n', '-u', 'NORC', '-l', arg[0], name }):wait()
  io.write(run.code == 0 and 'ok      ' or 'FAILED  ', name:gsub('_', ' ') .. '\n')
  if run.code ~= 0 then
    failed = failed + 1
    io.write(run.stderr, '\n')
  end
end
os.exit(failed == 0 and 0 or 1)
