page_files = ['index.html']
