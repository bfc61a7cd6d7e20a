subdir('library')

subdir('run')
subdir('cli')
subdir('deploy')
subdir('examples')
subdir('manual')
