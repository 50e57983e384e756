- id: civguard
  name: civguard
  description: Fails when a compartment interface vulnerability is left open.
  entry: civguard check
  language: rust
  files: '(\.[ch]|(^|/)civguard\.toml)$'
  pass_filenames: false

- id: civguard-installed
  name: civguard
  description: The same, with the civguard that is on PATH, so that nothing is compiled.
  entry: civguard check
  language: system
  files: '(\.[ch]|(^|/)civguard\.toml)$'
  pass_filenames: false
