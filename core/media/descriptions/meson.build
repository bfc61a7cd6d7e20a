shipped_entries = ''
foreach family : ['detr', 'ultraface', 'yolox', 'yunet']
  shipped_entries += 'Family{"' + family + '", R"toml(' + import('fs').read(family + '.toml') + ')toml"},\n'
endforeach
configure_file(input: 'shipped.inc.in', output: 'shipped.inc', configuration: {'entries': shipped_entries})
