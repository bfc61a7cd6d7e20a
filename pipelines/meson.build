subdir('library')

subdir('process')
subdir('run')
subdir('cli')
subdir('deploy')
subdir('examples')
subdir('manual')

if gstreamer_dep.found()
  install_subdir('launch', install_dir: get_option('datadir') / 'sluice')
endif
