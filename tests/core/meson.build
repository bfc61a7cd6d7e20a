subdir('base')
subdir('compiler')
subdir('runtime')
subdir('media')
