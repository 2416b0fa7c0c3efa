- id: relaxscript-check
  name: relaxscript check
  description: Find every error in Relax scripts, and prove their round trip.
  entry: relaxscript check
  language: python
  files: \.(rx|py|ipynb)$
  # The commands use all cores themselves.
  require_serial: true

- id: relaxscript-fmt
  name: relaxscript fmt
  description: Tidy the layout and the outdated spellings of Relax scripts.
  entry: relaxscript fmt --write
  language: python
  files: \.rx$
  require_serial: true

- id: relaxscript-test
  name: relaxscript test
  description: Replay the recorded cases of Relax scripts.
  entry: relaxscript test
  args: [.]
  language: python
  files: \.(rx|case\.npz)$
  pass_filenames: false
