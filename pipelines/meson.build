subdir('library')

subdir('process')
subdir('run')
subdir('cli')
subdir('deploy')
subdir('examples')
subdir('manual')
