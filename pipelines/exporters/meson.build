# The scripts are compiled into the command, so it needs no installed data.
configure_file(input: text_literal, output: 'detr.py.inc', configuration: {'TEXT': import('fs').read('detr.py')})
