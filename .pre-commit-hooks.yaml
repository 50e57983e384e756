- id: civguard
  name: civguard
  description: Fails when a compartment interface vulnerability is left open.
  entry: civguard check
  language: rust
  files: '(\.[ch]|(^|/)civguard\.toml)$'
  pass_filenames: false
